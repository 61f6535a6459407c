"""The project that the first release stored, with its finished sweeps."""

import tarfile
from pathlib import Path


def unpack_released(folder):
    with tarfile.open(Path(__file__).parents[1] / "compatibility/format-1/project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "project"
