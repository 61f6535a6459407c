"""The example notebook, and interruptions, in one real kernel with a tiny model in place of the hub's."""

import os
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

import shiftsweep

pytestmark = [pytest.mark.slow, pytest.mark.long]
EXAMPLE = Path(__file__).parents[1] / "examples/data_frames.ipynb"

# Jupyter's button sends this signal. The second comes while the sweep is stopping, as from an impatient user.
PLUGIN = """%%writefile my_plugins.py
import os
import signal
from pathlib import Path

from shiftsweep.trainables import Method


class Interrupting(Method):
    name = "interrupting"

    def loss(self, step):
        if step.number == 3 and Path("armed").exists():
            Path("armed").unlink()
            try:
                os.kill(os.getpid(), signal.SIGINT)
            finally:
                os.kill(os.getpid(), signal.SIGINT)
                Path("cleaned up").touch()
        return step.losses_B.mean()
"""
SECOND_SWEEP = """
open("armed", "w").close()
second = sweep | {"name": "<b>second", "search": {"trials": 1}}
second["params"] = {"method": "my_plugins:Interrupting"}
second["domains"] = {"<img src=x>": {"train": restaurants}}
"""
FURTHER_CELLS = {
    "plugin": PLUGIN,
    "second": SECOND_SWEEP,
    "interrupted": "shiftsweep.run(second)",
    "output": "import sys; print('out'); print('err', file=sys.stderr)",
    "state": "shiftsweep.status('runs/<b>second').state",
    "resumed": "shiftsweep.run(second)",
    "undisturbed": "shiftsweep.debug(second)['metrics']",
    "own class": "class Mine(shiftsweep.Metric): ...\nshiftsweep.check(sweep | {'metrics': [Mine]})",
}


@pytest.fixture(scope="module")
def executed(tmp_path_factory, tiny):
    """The working directory, the example's cells, and the outputs of the further cells by their names."""
    root = tmp_path_factory.mktemp("notebook")
    shutil.copytree(tiny("bert"), root / "sentence-transformers/all-MiniLM-L6-v2")
    notebook = nbformat.read(EXAMPLE, as_version=4)
    example = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in example)
    further = {name: new_code_cell(source) for name, source in FURTHER_CELLS.items()}
    for name in ("interrupted", "own class"):
        further[name].metadata.tags = ["raises-exception"]
    notebook.cells += further.values()
    variables = os.environ | {"SHIFTSWEEP_EXECUTOR": "in_process", "IPYTHONDIR": str(root / "ipython")}
    del variables["PYTEST_CURRENT_TEST"]  # With this, the kernel would not capture its file descriptors.
    NotebookClient(notebook, timeout=400).execute(cwd=root, env=variables)
    return root, example, {name: cell.outputs for name, cell in further.items()}


def pages(outputs, kind):
    return [output.data["text/html"] for output in outputs if output.output_type == kind]


def printed(outputs, stream):
    return "".join(output.text for output in outputs if output.get("name") == stream)


def test_the_example_shows_progress_in_one_place_and_results_as_tables(executed):
    _, example, _ = executed
    (run,) = (cell.outputs for cell in example if "shiftsweep.run(" in cell.source)
    (progress,) = pages(run, "display_data")
    assert "3 of 3 trials done" in progress
    (results,) = pages(run, "execute_result")
    assert "reviews is complete: 3 trials" in results
    assert results.count("<table>") == 2
    assert "Running 3 trials" in printed(run, "stdout")
    for call in ("shiftsweep.check(", "shiftsweep.confirm("):
        (outputs,) = (cell.outputs for cell in example if call in cell.source)
        assert "<table>" in pages(outputs, "execute_result")[0]
    for cell in example:
        assert not printed(cell.outputs, "stderr")
        assert "\x1b" not in printed(cell.outputs, "stdout")
    assert 0 <= float(example[-1].outputs[-1].data["text/plain"]) <= 1


def test_an_interrupted_kernel_lives_on_and_resumes_the_sweep(executed):
    root, _, outputs = executed
    (message,) = outputs["interrupted"][-1].traceback
    assert message.startswith("Interrupted. Run the cell again to resume")
    assert (root / "cleaned up").exists()
    assert [printed(outputs["output"], stream) for stream in ("stdout", "stderr")] == ["out\n", "err\n"]
    assert outputs["state"][-1].data["text/plain"] == "'interrupted'"
    assert "Resuming, with 0 of 1 trial done" in printed(outputs["resumed"], "stdout")
    metrics = shiftsweep.status(root / "runs/<b>second", trial=0)["metrics"]
    assert metrics == eval(outputs["undisturbed"][-1].data["text/plain"])


def test_names_stay_text_in_a_table(executed):
    (page,) = pages(executed[2]["resumed"], "execute_result")
    assert "&lt;b&gt;second is complete" in page
    assert "&lt;img src=x&gt;</td>" in page


def test_a_class_of_the_notebook_is_refused_with_the_way_out(executed):
    error = executed[2]["own class"][-1]
    assert error.ename == "InputError"
    assert "%%writefile" in error.evalue
