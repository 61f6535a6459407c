"""What is suspect in a corpus, although it can be run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.trainables.tasks.classification.classes import Classes


def overlaps(parts: Sequence[Part]) -> Iterator[str]:
    def of(split: str) -> list[Part]:
        return [part for part in parts if part.split == split]

    yield from shared_texts(of("train"), of("validation") + of("test"), "which flatters its scores")
    yield from shared_texts(of("validation"), of("test"), "which helps to choose the best trial")


def shared_texts(seen: Sequence[Part], scored: Sequence[Part], consequence: str) -> Iterator[str]:
    """A notice for each scored part that has texts of the seen ones."""
    if not (seen and scored):
        return
    keys = [list(map(hash, part.identities())) for part in scored]
    scored_keys = set(chain(*keys))
    seen_in = defaultdict(set)
    for part in seen:
        for key in scored_keys.intersection(map(hash, part.identities())):
            seen_in[key].add(part.name)
    for part, own_keys in zip(scored, keys, strict=True):
        if shared := [seen_in[key] for key in own_keys if key in seen_in]:
            yield (
                f"{part.name}: {len(shared):,} of its {len(part.rows):,} texts are also in "
                f"{listed(sorted(set().union(*shared)))}, {consequence}."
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


def lone_classes(parts: Sequence[Part]) -> Iterator[str]:
    """Where the classes come from the data, a mistyped label becomes one."""
    counts = sum((Counter(part.class_counts()) for part in parts if part.split == "train"), Counter[str]())
    if lone := [repr(name) for name, count in counts.items() if count == 1]:
        yield f"Only one training row has the class {listed(lone, most=5)}. If by a slip, use `label_map`."
