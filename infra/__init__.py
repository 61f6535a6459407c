"""The outside world: data readers, cache, storage, Ray, MLflow and errors."""

from shiftsweep.infra.errors import InputError, ShiftsweepError, WorkFailed

__all__ = ["InputError", "ShiftsweepError", "WorkFailed"]
