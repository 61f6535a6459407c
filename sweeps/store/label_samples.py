"""The rows of an unlabelled split that `estimate --sample` has drawn, and the labels that came back."""

from pydantic import BaseModel, ValidationError

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import file_stem


class LabelSample(BaseModel):
    """Rows are named by their position in the split. The strata stay, whichever trial is the best later."""

    strata: list[int]
    shares: list[float]
    rounds: list[list[int]] = []
    random_rows: list[int] = []  # The user has drawn these.
    labels: dict[int, str | None] = {}  # None is a row that came back blank.

    @property
    def chosen(self) -> list[int]:
        return [row for rows in self.rounds for row in rows]

    @property
    def counted(self) -> list[int]:
        """The rows of the sample. A round counts once any of it has come back."""
        returned = [rows for rows in self.rounds if any(row in self.labels for row in rows)]
        return sorted({*self.random_rows, *(row for rows in returned for row in rows)})


def load_sample(sweep: Sweep, domain: str) -> LabelSample | None:
    storage, name = _place(sweep, domain)
    if not storage.has(name):
        return None
    try:
        return LabelSample.model_validate_json(storage.read(name))
    except ValidationError as error:
        raise InputError(
            f"{storage.location(name)} is damaged ({first_line(error)}). Restore it from a copy."
        ) from None


def save_sample(sweep: Sweep, domain: str, sample: LabelSample) -> None:
    storage, name = _place(sweep, domain)
    storage.write_unclaimed(name, sample.model_dump_json().encode())


def _place(sweep: Sweep, domain: str) -> tuple[Storage, str]:
    """A portable sweep's folder is only a cache, and labels cannot be made again."""
    storage = sweep.storage if sweep.manifest.home else Storage(str(sweep.folder))
    return storage, f"labels/{file_stem(domain)}.json"
