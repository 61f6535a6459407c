"""An export in MLflow's model registry, which `mlflow.pyfunc.load_model` loads without unpickling."""

import tempfile
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.tracked import tracked_sweep

if TYPE_CHECKING:
    import pandas as pd


def register_model(name: str, export: Path, sweep: Sweep, trial: int) -> str:
    """Register an export, and return the URI of the new version."""
    from mlflow import pyfunc

    with asking_mlflow(), tempfile.TemporaryDirectory() as scratch:
        tracked = tracked_sweep(sweep)
        packed, named = Path(scratch, "packed"), Path(scratch, "model")
        named.symlink_to(export.resolve())  # MLflow keeps the folder's name.
        requirements = [f"shiftsweep=={version('shiftsweep')}"]
        pyfunc.save_model(packed, loader_module=__name__, data_path=str(named), pip_requirements=requirements)
        # Each version has a folder of its own, so that a later one does not overwrite its files.
        folder = f"models/trial-{trial}-{uuid.uuid4().hex[:8]}"
        return f"models:/{name}/{tracked.register(name, packed, folder, {'trial': str(trial)})}"


class _Served:
    def __init__(self, folder: Path) -> None:
        from shiftsweep.sweeps.exporting.predictor import Predictor

        # Whoever loads a model through MLflow runs the code that it names.
        self._predictor = Predictor(folder, trusts_code=True)

    def predict(self, model_input: "pd.DataFrame", params: Any = None) -> "pd.DataFrame":
        """Return a row for each row of the frame, under its index. One without text has no prediction."""
        import pyarrow as pa

        from shiftsweep.infra.tables.writing import arrow_table, write_table
        from shiftsweep.sweeps.exporting.predicting import predict_rows

        if not len(model_input):
            predictions: pd.DataFrame = self._predictor.no_predictions().to_pandas()
            return predictions
        columns = {}
        for name, cells in model_input.items():
            columns[str(name)] = cells.tolist() if cells.dtype == object else pa.array(cells)
        with tempfile.TemporaryDirectory() as scratch:
            write_table(columns, file := Path(scratch, "input.parquet"))
            result = predict_rows(self._predictor, file, {})
        predictions = arrow_table(result.columns).to_pandas()
        predictions.index = model_input.index[result.table_indices]
        return predictions


def _load_pyfunc(data_path: str) -> _Served:
    """MLflow calls this. Registered models name this module, so it must keep its place."""
    return _Served(Path(data_path))
