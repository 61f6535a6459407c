"""Notices about data that can be trained on but looks wrong."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.classes import Classes

_DOMINANT_SHARE = 0.8


def shared_texts(seen: Sequence[Part], scored: Sequence[Part], row_class: type[Row]) -> Iterator[str]:
    """Yield a notice for each scored part that has texts of the parts that a method sees."""
    if not (seen and scored):
        return
    keys = [list(map(hash, part.example_keys(row_class))) for part in scored]
    scored_keys = set(chain(*keys))
    seen_in = defaultdict(set)
    for part in seen:
        for key in scored_keys.intersection(map(hash, part.example_keys(row_class))):
            seen_in[key].add(part.name)
    for part, part_keys in zip(scored, keys, strict=True):
        if shared := [seen_in[key] for key in part_keys if key in seen_in]:
            yield (
                f"{part.name}: {len(shared):,} of its {len(part.rows):,} texts are also in "
                f"{listed(sorted(set().union(*shared)))}, which a method sees in training."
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


def dominant_class(parts: Sequence[Part], sources: Collection[str]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        if part.split == "train" and part.domain in sources:
            counts.update(part.class_counts())
    for name, count in counts.most_common(1):
        if (share := count / counts.total()) >= _DOMINANT_SHARE:
            yield (
                f"{share:.0%} of the training rows are {name}, so a model that always says so has a high "
                "accuracy. `objective: balanced_accuracy` under `search` does not reward it, and "
                "`class_weights: balanced` under `params` evens out the classes."
            )
