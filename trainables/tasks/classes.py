"""A sweep's classes, and the coarser groupings of them that some domains have."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# A grouping gives each class the index of the first class of its group.
Grouping = tuple[int, ...]


@dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    # This maps a domain to the names of its merged classes, and each of those to its members.
    merges: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)

    def index(self, label: str, domain: str) -> int:
        """Return the index of a class, or of the first member of a merged class."""
        return min(map(self.names.index, self.merges.get(domain, {}).get(label, [label])))

    def names_in(self, domain: str) -> list[str]:
        """Return for each class its own name, or that of the class which the domain merges it into."""
        merged_into = {part: name for name, parts in self.merges.get(domain, {}).items() for part in parts}
        return [merged_into.get(name, name) for name in self.names]

    def grouping(self, domain: str) -> Grouping:
        return grouped_by(self.names_in(domain))

    def learnt_from(self, sources: Sequence[str]) -> Grouping:
        """Return the grouping that a model learns. It separates two classes if any source does."""
        return grouped_by(list(zip(*map(self.grouping, sources), strict=True)))

    def scored_as(self, sources: Sequence[str], domain: str) -> list[str]:
        """Return for each class its name in the predictions on a domain, of a model with these sources."""
        grouping = self.grouping(domain)
        if sources:
            grouping = coarser(self.learnt_from(sources), grouping)
        name_of = dict(zip(sorted(set(grouping)), self.group_names(grouping), strict=True))
        return [name_of[group] for group in grouping]

    def with_merged_names(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *(name for merge in self.merges.values() for name in merge)]))

    def group_names(self, grouping: Grouping) -> list[str]:
        known = {frozenset(parts): name for merge in self.merges.values() for name, parts in merge.items()}
        groups = [
            [name for name, first in zip(self.names, grouping, strict=True) if first == group]
            for group in sorted(set(grouping))
        ]
        return [known.get(frozenset(group), "+".join(group)) for group in groups]


def grouped_by(keys: Iterable[object]) -> Grouping:
    first_with: dict[object, int] = {}
    return tuple(first_with.setdefault(key, index) for index, key in enumerate(keys))


def coarser(one: Grouping, other: Grouping) -> Grouping:
    """Return the finest grouping that splits no group of either."""
    merged = list(one)
    for index, first in enumerate(other):
        absorbed, kept = merged[index], merged[first]
        merged = [kept if group == absorbed else group for group in merged]
    return grouped_by(merged)


def merge_groups(log_p_NC: NDArray[np.float64], grouping: Grouping) -> NDArray[np.float64]:
    members = [np.equal(grouping, group) for group in sorted(set(grouping))]
    return np.column_stack([np.logaddexp.reduce(log_p_NC[:, member_C], axis=1) for member_C in members])
