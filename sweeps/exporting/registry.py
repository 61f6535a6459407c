"""An export in MLflow's model registry, which `mlflow.pyfunc.load_model` loads without unpickling."""

import tempfile
import uuid
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tracking.tracked import tracked_sweep

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.models import ModelSignature


def register_model(name: str, export: Path, sweep: Sweep, trial: int) -> str:
    """Register an export, and return the URI of the new version."""
    from mlflow import pyfunc

    with asking_mlflow(), tempfile.TemporaryDirectory() as scratch:
        tracked = tracked_sweep(sweep)
        packed, named = Path(scratch, "packed"), Path(scratch, "model")
        named.symlink_to(export.resolve())  # MLflow keeps the folder's name.
        pyfunc.save_model(
            packed,
            loader_module=__name__,
            data_path=str(named),
            pip_requirements=[f"shiftsweep=={version('shiftsweep')}"],
            signature=_signature(sweep.task_spec, sweep.config.labels or []),
        )
        # Each version has a folder of its own, so that a later one does not overwrite its files.
        folder = f"models/trial-{trial}-{uuid.uuid4().hex[:8]}"
        return f"models:/{name}/{tracked.register(name, packed, folder, {'trial': str(trial)})}"


def _signature(task_spec: TaskSpec, classes: Sequence[str]) -> "ModelSignature":
    """Every input is optional, because a frame may have it under another of its usual names."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Object, Property, Schema

    def type_of(kind: pa.DataType) -> Any:
        if pa.types.is_list(kind):
            return Array(type_of(kind.value_type))
        if pa.types.is_struct(kind):
            return Object([Property(field.name, type_of(field.type)) for field in kind])
        if pa.types.is_integer(kind):
            return DataType.long
        return DataType.double if pa.types.is_floating(kind) else DataType.string

    inputs = [
        ColSpec(Array(DataType.string) if role in task_spec.list_roles else DataType.string, role, False)
        for role in task_spec.roles
        if role != task_spec.label_role
    ]
    outputs = [ColSpec(type_of(field.type), field.name) for field in task_spec.prediction_schema(classes)]
    signature = ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
    # This says that the model checks its own input. Otherwise MLflow would drop the frame's other columns.
    signature._is_signature_from_type_hint = True
    return signature


class _Served:
    def __init__(self, folder: Path) -> None:
        from shiftsweep.sweeps.exporting.predictor import Predictor

        # Whoever loads a model through MLflow runs the code that it names.
        self._predictor = Predictor(folder, trusts_code=True)

    def predict(self, model_input: Any, params: Any = None) -> "pd.DataFrame":
        """Return a row for each row of the frame, under its index. One without text has no prediction."""
        from shiftsweep.infra.tables.writing import arrow_table, write_table
        from shiftsweep.sweeps.exporting.predicting import predict_rows

        model_input = _as_frame(model_input)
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


def _as_frame(given: Any) -> "pd.DataFrame":
    """MLflow's server passes on the `inputs` of a JSON request: texts, records or columns."""
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, Mapping):
        is_one_record = any(isinstance(value, str) for value in given.values())
        return pd.DataFrame([given] if is_one_record else given)
    rows = [given] if isinstance(given, str) else given
    return pd.DataFrame([row if isinstance(row, Mapping) else {"text": row} for row in rows])


def _load_pyfunc(data_path: str) -> _Served:
    """MLflow calls this. Registered models name this module, so it must keep its place."""
    return _Served(Path(data_path))
