"""Real architectures, small enough to train in a test."""

from tests.support.reviews import VOCABULARY

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
_ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
SHAPES = {
    "bert": {**_ENCODER, "max_position_embeddings": 64},
    "roberta": {**_ENCODER, "max_position_embeddings": 66, "type_vocab_size": 1},
    "distilbert": {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32, "max_position_embeddings": 64},
    "gpt2": {
        "n_embd": 16,
        "n_layer": 1,
        "n_head": 2,
        "n_positions": 64,
        "bos_token_id": 3,
        "eos_token_id": 3,
    },
    "llama": {**_ENCODER, "max_position_embeddings": 64, "bos_token_id": 3, "eos_token_id": 3},
}
DECODERS = ("gpt2", "llama")


class Shelf:
    def __init__(self, folder):
        self._folder = folder

    def __call__(self, kind, classes=None):
        folder = self._folder / "-".join([kind, *(classes or [])])
        if not folder.exists():
            _model(kind, classes).save_pretrained(folder)
            _tokenizer(kind).save_pretrained(folder)
        return folder


def _model(kind, classes):
    import torch
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

    torch.manual_seed(0)
    pad = None if kind in DECODERS else 0
    config = AutoConfig.for_model(
        kind, vocab_size=len(SPECIAL + VOCABULARY), pad_token_id=pad, initializer_range=0.2, **SHAPES[kind]
    )
    if classes is None:
        return AutoModel.from_config(config)
    config.id2label = dict(enumerate(classes))
    return AutoModelForSequenceClassification.from_config(config)


def _tokenizer(kind):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = {word: index for index, word in enumerate(SPECIAL + VOCABULARY)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    common = {"tokenizer_object": tokenizer, "model_max_length": 64, "unk_token": "[UNK]"}
    if kind in DECODERS:
        return PreTrainedTokenizerFast(**common, eos_token="[SEP]")
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if kind == "bert" else [])]
    return PreTrainedTokenizerFast(
        **common, pad_token="[PAD]", cls_token="[CLS]", sep_token="[SEP]", model_input_names=inputs
    )
