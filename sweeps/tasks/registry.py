"""The tasks, by their name in a sweep file."""

from shiftsweep.sweeps.data.reader import Reader
from shiftsweep.sweeps.tasks.classification.reader import ClassificationReader
from shiftsweep.sweeps.tasks.extractive_qa.reader import QaReader
from shiftsweep.sweeps.tasks.language_model import TextReader
from shiftsweep.sweeps.tasks.multiple_choice.reader import MultipleChoiceReader

READERS: dict[str, type[Reader]] = {
    "classification": ClassificationReader,
    "multiple_choice": MultipleChoiceReader,
    "extractive_qa": QaReader,
    "language_model": TextReader,
}
