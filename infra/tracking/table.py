"""The table of a sweep's trials in MLflow's UI."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from shiftsweep.infra.tracking.names import accepted_name

_MOST_COLUMNS = 16
_PARAM_PIXELS = 130  # This is enough for the first digits of 0.000000001.


@dataclass(frozen=True)
class RunTable:
    experiment_id: str
    parent_id: str  # The table shows this run's children.
    columns: Sequence[tuple[str, str]]  # Each is a kind, such as `tags`, and a name.
    sort_by: str
    ascending: bool

    @property
    def state(self) -> dict[str, Any]:
        """The table as the UI stores it."""
        columns = [f"{kind}.`{accepted_name(name)}`" for kind, name in self.columns[:_MOST_COLUMNS]]
        return {
            **self._search,
            "selectedColumns": columns,
            "columnOrder": columns,
            "columnWidths": {column: _PARAM_PIXELS for column in columns if column.startswith("params.")},
            "runsHiddenMode": "SHOW_ALL",
        }

    @property
    def browser_state(self) -> dict[str, str]:
        """The entries of a browser's local storage that make this the experiment's default table."""
        key = f'MLflowLocalStorage-1.1-ExperimentPage-["{self.experiment_id}"]-ReactComponentState'
        return {key: json.dumps(self.state)}

    @property
    def page(self) -> str:
        """The page that takes its columns from `browser_state`, and so keeps them on Back or a reload."""
        return self._page({**self._search, "orderByAsc": json.dumps(self.ascending)})

    def shared_page(self, key: str) -> str:
        """Return the page that takes the table from the experiment's saved view of this key."""
        return self._page({"viewStateShareKey": key})

    @property
    def _search(self) -> dict[str, Any]:
        return {
            "searchFilter": f"tags.`mlflow.parentRunId` = '{self.parent_id}'",
            "orderByKey": f"metrics.`{self.sort_by}`",
            "orderByAsc": self.ascending,
        }

    def _page(self, query: dict[str, str]) -> str:
        encoded = urlencode({"workflowType": "machine_learning", **query}, quote_via=quote)
        return f"#/experiments/{self.experiment_id}/runs?{encoded}"
