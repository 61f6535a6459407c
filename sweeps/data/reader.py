"""What is particular to a task in reading its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import Picker
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.reading import Reading
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.classes import Classes

NO_TEXT, NO_LABEL = "without text", "without a label"
REJECTED = "rejected or ignored by their annotator"

# The row of the table that it is from, and a row or else why it is left out.
Found = tuple[int, Row | str]


class Reader(ABC):
    task_class: ClassVar[type[Task]]
    roles: ClassVar[Sequence[str]]  # the keys of `columns` that it reads
    usual_names: ClassVar[Sequence[str]]  # by which a header is known
    unread_keys: ClassVar[Sequence[str]] = ()  # of the sweep file

    @abstractmethod
    def choose_columns(self, picker: Picker, labelled: bool) -> None:
        """Fill in the roles that the sweep file leaves open."""

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        """Called once every file has been read, and before `rows`."""
        return Classes([])

    @abstractmethod
    def rows(self, reading: Reading, notices: list[str]) -> Iterator[Found]: ...

    @abstractmethod
    def task(self, corpus: Corpus) -> Task: ...
