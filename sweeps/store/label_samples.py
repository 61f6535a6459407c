"""The rows of an unlabelled split that `estimate --sample` has drawn, and the labels that came back."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import atomic_write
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


def load_sample(folder: Path, domain: str) -> LabelSample | None:
    path = _path(folder, domain)
    try:
        return LabelSample.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Restore it from a copy.") from None


def save_sample(folder: Path, domain: str, sample: LabelSample) -> None:
    with atomic_write(_path(folder, domain)) as scratch:
        scratch.write_text(sample.model_dump_json(), encoding="utf-8")


def _path(folder: Path, domain: str) -> Path:
    return folder / "labels" / f"{file_stem(domain)}.json"
