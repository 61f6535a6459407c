"""The result of `check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Preview:
    """What a sweep would run, on which data and at what cost. Its attributes are the keys of `--json`."""

    name: str
    folder: str
    resumes: bool  # This is true if the folder already holds the sweep.
    labels: Sequence[str]
    params: Mapping[str, Any]  # This has each value or distribution, by its dotted name.
    searched: Sequence[str]
    search: Mapping[str, Any]
    resources: Mapping[str, float]
    seconds: float  # This forecast assumes that no trial is pruned.
    disk_bytes: int  # This forecasts the peak.
    notices: Sequence[str]
    _data: Sequence[Mapping[str, Any]] = field(repr=False)

    @property
    def data(self) -> "pd.DataFrame":
        """A data frame with a row for each split of each domain."""
        import pandas as pd

        return pd.DataFrame(self._data)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {entry.name.lstrip("_"): getattr(self, entry.name) for entry in fields(self)}
