"""Keeping MLflow equal to the ledger while a launch lasts."""

import time

from shiftsweep.infra.tracking.mirror import Mirror
from shiftsweep.infra.tracking.runs import RunWriter
from shiftsweep.sweeps.folder.manifest import Manifest
from shiftsweep.sweeps.folder.places import Places
from shiftsweep.sweeps.launch.run_views import ConfirmationViews, SearchViews, Views
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord

_WORK_PER_PARENT_VIEW = 100


class Projection:
    def __init__(
        self,
        manifest: Manifest,
        places: Places,
        search: Ledger,
        confirmation: Ledger | None,
        confirming: bool,
    ) -> None:
        self._manifest, self._places = manifest, places
        self._is_minimised = search.directions[0] == "minimize"
        self._studies: list[Views] = [SearchViews(manifest, places, search)]
        if confirmation:
            self._studies.append(ConfirmationViews(manifest, places, confirmation))
        self._running = self._studies[confirming]
        self._running.live, self._parent_is_due = True, 0.0
        self._mirror = Mirror(self._connect, lambda it: places.save_run_ids(it.experiment_id, it.run_ids))

    def start(self) -> None:
        """Bring MLflow up to the ledger, whatever an earlier launch left undone, and keep it there."""
        self._publish_all()
        self._mirror.start()

    def update(self, record: TrialRecord) -> None:
        # The parent's view costs a pass over all trials, so a large sweep renews it less often.
        if record.outcome == "complete" and (began := time.monotonic()) >= self._parent_is_due:
            self._mirror.publish(self._running.parent())
            self._parent_is_due = began + _WORK_PER_PARENT_VIEW * (time.monotonic() - began)
        self._mirror.publish(self._running.child(record))

    def close(self) -> str | None:
        """None if MLflow is up to date, or else why it is not."""
        self._running.live = False
        try:
            self._publish_all()
        finally:  # the ledger may be what has failed
            is_current = self._mirror.close()
        return None if is_current else self._mirror.error or "it does not answer"

    def _connect(self) -> RunWriter:
        places = self._places
        if places.embedded:
            places.embedded.create()
            places.embedded.follow_move()
        manifest = self._manifest
        writer = RunWriter(
            places.tracking_uri, manifest.sweep["name"], manifest.id, places.artifact_root, places.storage
        )
        metric = manifest.sweep["search"]["objective"][0]
        tests = [("metrics", f"{part.name}/{metric}") for part in manifest.data.parts if part.split == "test"]
        columns = [
            ("tags", "state"),
            ("metrics", "objective"),
            *(("params", name) for name in manifest.searched),
            *tests,
        ]
        writer.save_table_view(columns, "objective", ascending=self._is_minimised)
        return writer

    def _publish_all(self) -> None:
        for views in self._studies:
            self._mirror.publish(views.parent())
            for record in views.ledger.records.values():
                if record.params:
                    self._mirror.publish(views.child(record))
