"""What `check` finds: what would run, on which data, and at what cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Preview:
    name: str
    folder: str
    resumes: bool  # whether the folder already holds this sweep
    labels: Sequence[str]
    params: Mapping[str, Any]  # each setting's value or distribution, by its dotted name
    searched: Sequence[str]
    search: Mapping[str, Any]
    resources: Mapping[str, float]
    seconds: float  # a forecast for all trials, none of them pruned
    disk_bytes: int  # a forecast of the peak
    notices: Sequence[str]
    _data: Sequence[Mapping[str, Any]] = field(repr=False)

    @property
    def data(self) -> "pd.DataFrame":
        """One row for each split of each domain."""
        import pandas as pd

        return pd.DataFrame(self._data)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {entry.name.lstrip("_"): getattr(self, entry.name) for entry in fields(self)}
