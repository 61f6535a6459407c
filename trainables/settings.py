"""A trial's settings.

They are plain dataclasses, so that a trial runs where only torch and transformers are installed.
The sweep file is checked against their types and bounds, and its schema is made from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

# These are the keys of their blocks under `params`.
AUGMENT, LORA, EARLY_STOPPING, PRETRAIN = "augment", "lora", "early_stopping", "pretrain"
# These settings may have a value for each domain or class, which is then a hyperparameter of its own.
BY_NAME = ("mixture", "class_weights")
LORA_LEARNING_RATE = 5e-4  # Adapters start at zero, and need ten times the usual default rate.
SHARE_ROUNDING = 0.02  # Three shares of 0.33 are meant to add up to 1.
ADAPTER = "adapter.safetensors"  # A LoRA trial's `model` folder has this file in place of the whole weights.

T = TypeVar("T")

# This maps a setting to an earlier one of its block, and that to the values under which it has no effect.
UnusedWhen = Mapping[str, Mapping[str, Sequence[object]]]


def setting(default: T, description: str, **rules: object) -> T:
    """Declare a field of a `Settings` dataclass.

    Args:
        default: The value that applies if the sweep file gives none.
        description: A sentence for the sweep file's schema.
        rules: The bounds `gt`, `ge`, `lt` and `le`, and `alias` for a key that differs from the field's name.

    Returns:
        The dataclass field.
    """
    return field(default=default, metadata={"description": description, **rules})


@dataclass(frozen=True)
class Settings:
    """The base class of every block of settings. Each field needs a default."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}
    # A setting that has no effect is not searched, so that a grid never trains the same model twice.
    unused_when: ClassVar[UnusedWhen] = {}
    model_keys: ClassVar[Sequence[str]] = ()  # These settings name further models, for `Stage.model`.


@dataclass(frozen=True)
class TrainingSettings(Settings):
    sources: list[str] | None = setting(None, "Domains to train on; by default all that have a train split.")
    mixture: dict[str, float] | Literal["equal"] | None = setting(
        None, "Each source's share of the examples drawn, or `equal`; by default each row once an epoch."
    )
    learning_rate: float = setting(5e-5, "The peak learning rate.", gt=0)
    batch_size: int = setting(16, "Examples in a step.", ge=1)
    epochs: float = setting(3, "Passes over the training rows; 0 evaluates the model as it is.", ge=0)
    max_length: int = setting(256, "Longer inputs are cut to this many tokens.", ge=8)
    optimizer: Literal["adamw", "sgd"] = setting("adamw", "AdamW, or SGD with momentum 0.9.")
    weight_decay: float = setting(0.01, "Applies to weight matrices, not to biases or norms.", ge=0)
    warmup: float = setting(0.1, "The share of the steps in which the learning rate rises.", ge=0, le=1)
    schedule: Literal["linear", "cosine", "constant"] = setting("linear", "The decay after the warm-up.")
    clip: float | None = setting(1.0, "The largest gradient norm; 0 or null turns clipping off.", ge=0)
    label_smoothing: float = setting(0.0, "The share of the target spread over all classes.", ge=0, lt=1)
    class_weights: dict[str, float] | Literal["none", "balanced"] = setting(
        "none",
        "`balanced` weights each class by the inverse of its frequency. A class left out has weight 1.",
    )
    class_shares: dict[str, float] | Literal["none", "estimate"] = setting(
        "none", "The target's share of each class, or `estimate`. The trained head is corrected for them."
    )
    ece_penalty: float = setting(0.0, "The weight of each batch's soft-binned ECE in the loss.", ge=0)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", "`auto` is bf16 where the hardware has it. fp16 is for a GPU that does not, such as a T4."
    )
    gradient_checkpointing: bool = setting(False, "Whether to save memory by running each layer twice.")
    fast: bool = setting(True, "Whether to use the fast paths: packed batches, CUDA graphs and a kept model.")
    seed: int = setting(0, "Seeds the new head, the order of the data, dropout and edits.", ge=0, lt=2**32)
    method: str = setting(
        "erm",
        "erm, self_training, adversarial, topic_cvar, group_dro, coral, irm, vrex, jtt, dfr, "
        "or yours as package.module:Class.",
    )


@dataclass(frozen=True)
class LoraSettings(Settings):
    rank: int = setting(8, "The rank of each linear layer's update; 0 is full fine-tuning.", ge=0, le=4096)
    alpha: float = setting(16.0, "The update is scaled by alpha / rank.", gt=0)
    dropout: float = setting(0.0, "On the adapters' inputs.", ge=0, lt=1)
    target_modules: list[str] | None = setting(
        None, "The layers to adapt, by the ends of their names, as in PEFT; by default all linear layers."
    )

    unused_when: ClassVar[UnusedWhen] = {key: {"rank": [0]} for key in ("alpha", "dropout", "target_modules")}


@dataclass(frozen=True)
class EarlyStoppingSettings(Settings):
    every: float = setting(1.0, "The epochs between two validations; 0 turns early stopping off.", ge=0)
    patience: int | None = setting(
        2, "Training stops after this many validations without a gain; null trains to the end.", ge=1
    )

    unused_when: ClassVar[UnusedWhen] = {"patience": {"every": [0]}}


@dataclass(frozen=True)
class PretrainSettings(Settings):
    epochs: float = setting(3.0, "Passes of masked language modelling over the text; 0 turns it off.", ge=0)
    text: Literal["both", "target", "sources"] = setting(
        "both", "The targets' unlabelled text, the sources' training text, or both."
    )
    learning_rate: float = setting(1e-4, "This stage's own peak learning rate.", gt=0)
    batch_size: int = setting(16, "Texts in a step of this stage.", ge=1)
    masking: float = setting(0.15, "The share of the tokens that are predicted.", gt=0, lt=1)

    unused_when: ClassVar[UnusedWhen] = {
        key: {"epochs": [0]} for key in ("text", "learning_rate", "batch_size", "masking")
    }


@dataclass(frozen=True)
class AugmentSettings(Settings):
    ratio: float = setting(1.0, "The share of examples added: 0.5 is +50%.", ge=0, le=100)
    kind: Literal["wordnet", "delete", "swap", "duplicate"] = setting(
        "wordnet", "Synonyms, deleted words, swapped neighbours, or unedited copies as a control."
    )
    rate: float = setting(0.1, "Edits in a text, as a share of its words; at least one.", gt=0, le=1)

    unused_when: ClassVar[UnusedWhen] = {
        "kind": {"ratio": [0]},
        "rate": {"ratio": [0], "kind": ["duplicate"]},
    }
