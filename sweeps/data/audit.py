"""What is suspect in a corpus, although it can be run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.splitting import comparable
from shiftsweep.trainables.tasks.classification.classes import Classes


def overlaps(parts: Sequence[Part]) -> Iterator[str]:
    """Notices of texts that are both trained on and evaluated."""
    trained_in = defaultdict(set)
    for part in parts:
        if part.split == "train":
            for key in _keys(part):
                trained_in[key].add(part.name)
    for part in parts:
        if part.split in ("validation", "test"):
            seen = [trained_in[key] for key in _keys(part) if key in trained_in]
            if seen:
                yield (
                    f"{part.name}: {len(seen):,} of its {len(part.rows):,} texts are also in "
                    f"{listed(sorted(set().union(*seen)))}, which flatters its scores."
                )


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


def _keys(part: Part) -> Iterator[int]:
    return (hash(tuple(map(comparable, texts))) for texts in part.texts())
