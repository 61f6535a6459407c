"""The `lora` block of a sweep file."""

from dataclasses import dataclass
from typing import ClassVar

from shiftsweep.trainables.settings import Settings, UnusedWhen, setting

LORA = "lora"
LORA_LEARNING_RATE = 5e-4  # the default: adapters start at zero, and need ten times the usual rate
ADAPTER = "adapter.safetensors"  # in a trial's `model` folder, in place of the whole weights


@dataclass(frozen=True)
class LoraSettings(Settings):
    rank: int = setting(8, "The rank of each linear layer's update; 0 is full fine-tuning.", ge=0, le=4096)
    alpha: float = setting(16.0, "The update is scaled by alpha / rank.", gt=0)
    dropout: float = setting(0.0, "On the adapters' inputs.", ge=0, lt=1)

    unused_when: ClassVar[UnusedWhen] = {"alpha": {"rank": [0]}, "dropout": {"rank": [0]}}
