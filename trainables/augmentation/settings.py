"""The `augment` block of a sweep file."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from shiftsweep.trainables.settings import Settings, UnusedWhen, setting

AUGMENT = "augment"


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
