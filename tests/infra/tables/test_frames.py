"""A data frame has the cells of its CSV file."""

import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Frame, read_table

COLUMNS = {
    "strings": pd.array(["a", None, "NA"], "str"),
    "python strings": pd.array(["a", pd.NA, "nan"], "string[python]"),
    "arrow strings": pd.array(["a", None, "b"], pd.ArrowDtype(pa.string())),
    "objects": np.array(["a", np.nan, 7], object),
    "missing": np.array([None, pd.NA, pd.NaT], object),
    "floats": [1, np.nan, 0],
    "float32": np.array([0.1, np.nan, 2], np.float32),
    "float16": np.array([0.5, np.nan, 2], np.float16),
    "nullable integers": pd.array([1, None, 2**60 + 1], "Int64"),
    "nullable floats": pd.array([0.1, None, 2], "Float32"),
    "unsigned": np.array([1, 2, 2**63 + 1], np.uint64),
    "arrow integers": pd.array([1, None, 0], "int64[pyarrow]"),
    "flags": [True, False, True],
    "nullable flags": pd.array([True, None, False], "boolean"),
    "categories": pd.Categorical(["b", None, "a"], ["unused", "a", "b"]),
    "integer categories": pd.Categorical([1, None, 0]),
    "intervals": pd.cut([1, 5, 9], [0, 3, 6]),
    "bare intervals": pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3]),
    "days": pd.to_datetime(["2020-01-01", None, "2021-02-03"]),
    "times": pd.to_datetime(["2020-01-01 10:00", None, "2021-02-03 00:00"], utc=True),
    "months": pd.PeriodIndex(["2020-01", None, "2021-02"], freq="M"),
    "sparse": pd.arrays.SparseArray([1.0, np.nan, 0.0]),
    "others": np.array([Decimal("1.10"), 2**70, {1}], object),
    "complex": [1j, 2, 3],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_has_the_cells_of_its_csv_file(tmp_path, name):
    frame = pd.DataFrame({"text": ["x", "y", "z"], name: COLUMNS[name]}).set_axis(["k", "k", "j"])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert Frame(frame, "rows").table().cells(name) == read_table(tmp_path / "rows.csv", ["text"]).cells(name)


def test_lists_and_objects_arrive_as_json_would_have_them():
    answers = {"text": np.array(["a"], object), "answer_start": np.array([3], np.int32), 1: (True, pd.NA)}
    table = Frame(pd.DataFrame({"answers": [answers]}), "rows").table()
    assert table.values("answers") == [{"text": ["a"], "answer_start": [3], "1": [True, None]}]


def test_a_message_gives_the_position_of_a_row():
    frame = pd.DataFrame({"text": ["fine", ["a", "b"]]}, index=[7, 0])
    with pytest.raises(InputError, match="the data frame `rows`, position 1: column 'text' holds"):
        Frame(frame, "rows").table().cells("text")


@given(
    st.lists(
        st.lists(st.none() | st.text(max_size=2) | st.integers(0, 2), max_size=3), min_size=2, max_size=2
    )
)
def test_the_digest_tells_other_rows_apart(both):
    one, other = (Frame(pd.DataFrame({"text": pd.Series(cells, dtype=object)}), "rows") for cells in both)
    assert one.digest() == Frame(one.rows.copy(), "again").digest()
    assert both[0] == both[1] or one.digest() != other.digest()


def test_rows_that_cannot_be_digested_never_count_as_unchanged():
    frame = Frame(pd.DataFrame({"text": ["a"], "lock": [threading.Lock()]}), "rows")
    assert frame.digest() != frame.digest()
