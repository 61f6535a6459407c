"""The tasks, by their name in a sweep file."""

from shiftsweep.sweeps.data.classification.reader import ClassificationReader
from shiftsweep.sweeps.data.extractive_qa.reader import QaReader
from shiftsweep.sweeps.data.language_model import TextReader
from shiftsweep.sweeps.data.multiple_choice.reader import MultipleChoiceReader
from shiftsweep.sweeps.data.reader import Reader

READERS: dict[str, type[Reader]] = {
    "classification": ClassificationReader,
    "multiple_choice": MultipleChoiceReader,
    "extractive_qa": QaReader,
    "language_model": TextReader,
}
