"""The shipped sweep files, and writing one out for a user to edit."""

import shutil
from pathlib import Path

from shiftsweep.infra.errors import InputError, suggest

FOLDER = Path(__file__).parent
SCHEMA = FOLDER / "sweep.schema.json"
DEMO = FOLDER / "demo.yaml"


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def write_recipe(name: str, path: Path | None) -> Path:
    """Copy the recipe to `path`, with the schema and any data of its own beside it."""
    if name.lower() not in recipe_names():
        raise InputError(f"{name} is not a recipe. {suggest(name, recipe_names())}")
    recipe = FOLDER / f"{name.lower()}.yaml"
    path = path or Path()
    target = path / recipe.name if path.is_dir() or not path.suffix else path
    data, data_target = FOLDER / recipe.stem, target.parent / recipe.stem
    for taken in (target, data_target) if data.is_dir() else (target,):
        if taken.exists():
            raise InputError(f"{taken} exists already. Name another path, or remove it.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SCHEMA, target.parent / SCHEMA.name)
        if data.is_dir():
            shutil.copytree(data, data_target, copy_function=shutil.copyfile)
        shutil.copyfile(recipe, target)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Name another path.") from None
    return target
