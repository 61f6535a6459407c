"""The stamp that ties a folder of weights to the trial and the launch that saved it."""

from pathlib import Path

from shiftsweep.infra import fingerprints

STAMP = "stamp.json"  # in a trial's `model` folder


def stamp_of(model: Path, number: int, launch: str | None) -> dict[str, object]:
    weights = fingerprints.of_files(sorted(model.glob("*.safetensors")))
    return {"trial": number, "launch": launch, "weights": weights}
