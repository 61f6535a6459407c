"""What a cluster's nodes have installed, and whether they reach the storage."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from shiftsweep.infra.ray_cluster import Machine
from shiftsweep.infra.storage import Storage, arrow_uri

_PATIENCE_SECONDS = 120


class Found(NamedTuple):
    versions: Mapping[str, str | None]  # None for what is missing
    storage_fault: str | None


def look_at(machines: Sequence[Machine], storage: Storage) -> tuple[Found, dict[str, Found]]:
    """What this process finds, and what each machine that answers in time does, by its address."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with ExitStack() as stack:
        place = storage.root if storage.is_local else arrow_uri(storage.root)
        if storage.is_local:  # the same path can be another disk there, so they look for a new file
            folder = next(path for path in (Path(place), *Path(place).parents) if path.is_dir())
            place = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix=".shared-")).name
        look = _looking(place, storage.is_local)
        task = ray.remote(num_cpus=0, max_retries=0)(look)
        calls = {
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(each.id, False)).remote(): each
            for each in machines
        }
        own, answers = Found(*look()), {}
        for call in ray.wait(list(calls), num_returns=len(calls), timeout=_PATIENCE_SECONDS)[0]:
            try:
                answers[calls[call].address] = Found(*ray.get(call))
            except ray.exceptions.RayError:  # a node that is leaving runs no trial
                continue
    return own, answers


def _looking(place: str, is_local: bool) -> Callable[[], tuple[dict[str, str | None], str | None]]:
    # Nested and self-contained, so that it travels whole to a node that lacks this package.
    def look() -> tuple[dict[str, str | None], str | None]:
        from hashlib import sha256
        from importlib import metadata, util

        versions: dict[str, str | None] = {}
        for name in ("shiftsweep", "torch", "transformers", "numpy", "pyarrow"):
            versions[name] = next((found.version for found in metadata.distributions(name=name)), None)
        if not all(versions.values()):
            return versions, None
        package = util.find_spec("shiftsweep.trainables")
        files = sorted(Path(str(package and package.origin)).parent.rglob("*.py"))
        versions["code"] = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
        if is_local:
            return versions, None if Path(place).exists() else "its disk is another"
        from pyarrow import fs

        try:
            system, path = fs.FileSystem.from_uri(place)
            system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except (OSError, ValueError) as error:
            return versions, str(error)
        return versions, None

    return look
