"""Notices about data that can be trained on but looks wrong."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.trainables.tasks.classes import Classes

_DOMINANT_SHARE = 0.8


def unused_classes(parts: Sequence[Part], classes: Classes) -> Iterator[str]:
    training = [part for part in parts if part.split == "train"]
    used = {
        name
        for part in training
        for label in part.class_counts()
        for name in classes.merges.get(part.domain, {}).get(label, [label])
    }
    if training and (unused := [name for name in classes.names if name not in used]):
        yield f"No training row has the class {listed(unused)}. Check `labels` and `label_map`."


def dominant_class(parts: Sequence[Part], sources: Collection[str]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        if part.split == "train" and part.domain in sources and part.has_one_class_a_row:
            counts.update(part.class_counts())
    for name, count in counts.most_common(1):
        if (share := count / counts.total()) >= _DOMINANT_SHARE:
            yield (
                f"{share:.0%} of the training rows are {name}, so a model that always says so has a high "
                "accuracy. `objective: balanced_accuracy` under `search` does not reward it, and "
                "`class_weights: balanced` under `params` evens out the classes."
            )
