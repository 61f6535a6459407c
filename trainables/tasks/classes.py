"""A sweep's classes, and the coarser groupings of them that some domains have."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

# For each class, the index of the first class of its group. A class alone is its own group.
Grouping = tuple[int, ...]


@dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    # Domain, then the name of a merged class, then its members.
    merges: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)

    def index(self, label: str, domain: str) -> int:
        """The index of a class, or of the first class of a merged one."""
        return min(map(self.names.index, self.merges.get(domain, {}).get(label, [label])))

    def names_in(self, domain: str) -> list[str]:
        """For each class, its own name or that of the class which the domain merges it into."""
        merged_into = {part: name for name, parts in self.merges.get(domain, {}).items() for part in parts}
        return [merged_into.get(name, name) for name in self.names]

    def grouping(self, domain: str) -> Grouping:
        return grouped_by(self.names_in(domain))

    def learnt_from(self, sources: Sequence[str]) -> Grouping:
        """A model tells two classes apart if any of its sources does."""
        return grouped_by(list(zip(*map(self.grouping, sources), strict=True)))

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
    """The finest grouping that splits no group of either."""
    joined = list(one)
    for index, first in enumerate(other):
        absorbed, kept = joined[index], joined[first]
        joined = [kept if group == absorbed else group for group in joined]
    return grouped_by(joined)
