"""Naming the task that a file suits, when the sweep's own task cannot read it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.digests import regular_files
from shiftsweep.sweeps.data.reading import read_split
from shiftsweep.sweeps.tasks.registry import TASKS, find_task

_MOST_BYTES = 10_000_000  # Each task reads the file again, and an error should come quickly.


@contextmanager
def suggesting_a_task(spec: Spec, base: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if (
            spec.task in TASKS
            and "limit" not in str(error)
            and (task := _suited_task(spec, base, str(error)))
        ):
            raise InputError(f"{error} The file suits `task: {task}`.") from None
        raise


def _suited_task(spec: Spec, base: Path, message: str) -> str | None:
    """Return another task for the labelled file that the message names, unless the sweep's own suits it."""
    for name, domain in spec.domains.items():
        for key, split in domain.splits().items():
            files = regular_files(split, base) if key != "unlabelled" else []
            if not any(str(file) in message for file in files):
                continue
            if sum(file.stat().st_size for file in files) > _MOST_BYTES:
                return None
            # Classification comes last, as it suits the most.
            for task in dict.fromkeys([spec.task, *reversed(TASKS)]):
                with suppress(InputError):
                    reader = find_task(task)
                    if reader.suits(read_split(name, domain, key, base, reader)):
                        return None if task == spec.task else task
            return None
    return None
