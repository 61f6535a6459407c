"""A small GPT-2 that is trained from scratch, with a byte-level BPE of its own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import GPT2Config, PreTrainedTokenizerFast

from shiftsweep.trainables.settings import Settings, setting

_END = "<|endoftext|>"
_POSITIONS = 1024
_HEAD_WIDTH = 64
_NAME = re.compile(r"layers=(\d+),width=(\d+),vocabulary=(\d+)")


@dataclass(frozen=True)
class Shape(Settings):
    layers: int = setting(2, "Transformer blocks.", ge=1, le=96)
    width: int = setting(128, "The size of a token's vector.", ge=8, le=8192)
    vocabulary: int = setting(4000, "The most tokens, with the 256 bytes and the end.", ge=257, le=500_000)

    @property
    def name(self) -> str:
        """Return the text that stands for this model wherever a hub name would."""
        return f"layers={self.layers},width={self.width},vocabulary={self.vocabulary}"

    @classmethod
    def named(cls, name: str) -> "Shape | None":
        return cls(*map(int, match.groups())) if (match := _NAME.fullmatch(name)) else None

    @property
    def weight_bytes(self) -> int:
        return 4 * self.width * (self.vocabulary + _POSITIONS + 12 * self.layers * self.width)

    @property
    def learning_rate(self) -> float:
        """Return the default rate: 3e-3 up to a width of 128, and in inverse proportion beyond."""
        return float(f"{3e-3 * min(1, 128 / self.width):.2g}")


def write_untrained(shape: Shape, texts: Iterable[str], folder: Path) -> None:
    """Write a model's configuration and tokeniser. Each trial draws the weights from its own seed."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=shape.vocabulary,
        special_tokens=[_END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=_END, eos_token=_END, model_max_length=_POSITIONS
    ).save_pretrained(folder)
    most_heads = max(1, shape.width // _HEAD_WIDTH)
    GPT2Config(
        vocab_size=tokenizer.get_vocab_size(),
        n_positions=_POSITIONS,
        n_embd=shape.width,
        n_layer=shape.layers,
        n_head=max(heads for heads in range(1, most_heads + 1) if shape.width % heads == 0),
        activation_function="gelu_pytorch_tanh",
        attn_pdrop=0.0,  # Attention dropout would rule out the fused kernel on a CPU.
        bos_token_id=0,
        eos_token_id=0,
    ).save_pretrained(folder)
