"""Access to the outside world: data readers, the cache, storage, Ray, MLflow and errors."""

from shiftsweep.infra.errors import InputError, ShiftsweepError, WorkFailed

__all__ = ["InputError", "ShiftsweepError", "WorkFailed"]
