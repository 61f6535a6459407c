"""The reader through which every table of texts or predictions comes in. It starts at `read_table`."""

from shiftsweep.infra.tables.data_sets import read_dataset
from shiftsweep.infra.tables.files import files_of, read_table
from shiftsweep.infra.tables.frames import Frame
from shiftsweep.infra.tables.layout import Layout, advises_a_key
from shiftsweep.infra.tables.table import SKIPPED, Table

__all__ = ["SKIPPED", "Frame", "Layout", "Table", "advises_a_key", "files_of", "read_dataset", "read_table"]
