"""A sweep's models, which are found by name or built from scratch for its training text."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import atomic_write
from shiftsweep.infra.models import ModelFiles, advice_on, find_model
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.trainables.methods import find_method
from shiftsweep.trainables.tasks import language_model, pretrained
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.language_model.scratch import Shape, write_untrained
from shiftsweep.trainables.tokenizers import load_tokenizer, longest_input

_USUAL_WIDTH = 768  # A model with code of its own may name its width differently.


@dataclass(frozen=True)
class _Untrained(ModelFiles):
    shape: Shape

    @property
    def weight_bytes(self) -> int:
        return self.shape.weight_bytes


def pretrained_models(
    names: Sequence[str],
    task: type[Task],
    base: Path,
    revisions: Mapping[str, str | None],
    copies: Mapping[str, Path],
    trusts_code: bool,
) -> dict[str, ModelFiles]:
    if any(map(Shape.named, names)) and not task.predicts_tokens:
        raise InputError(
            "only a language model starts from scratch. Set `task: language_model`, or name a model."
        )
    return {
        name: find_model(str(copies.get(name, name)), base, revisions.get(name), trusts_code)
        for name in names
        if not Shape.named(name)
    }


def stage_models(space: Space) -> dict[str, list[str]]:
    """Return the settings that name a further model, such as a teacher, each with the names that it gives."""
    found = {}
    for method, block in space.blocks.items():
        for key in find_method(method).settings_class.model_keys:
            if space.is_used(f"{block}.{key}"):
                found[f"{block}.{key}"] = [name for name in space.candidates(f"{block}.{key}") if name]
    return found


def untrained_models(names: Sequence[str], training: Sequence[Part]) -> dict[str, ModelFiles]:
    return {name: _untrained(shape, training) for name in names if (shape := Shape.named(name))}


def longest_inputs(models: Mapping[str, ModelFiles], task: type[Task]) -> dict[str, int]:
    """Return the most tokens that each model takes, or raise an `InputError` if one is unfit."""
    return {name: _longest_input(name, model, task) for name, model in models.items()}


def layer_parameters(folder: Path) -> int:
    """Return roughly how many parameters a Transformer has outside its embeddings and its head."""
    config = pretrained.config_of(folder).get_text_config()
    width = getattr(config, "hidden_size", _USUAL_WIDTH)
    return int(12 * getattr(config, "num_hidden_layers", 1) * width**2)


def _untrained(shape: Shape, training: Sequence[Part]) -> ModelFiles:
    if not training:
        raise InputError("a model from scratch needs text to train on. Give a domain a train split.")
    made_by = [fingerprints.of_code(language_model), version("tokenizers"), version("transformers")]
    key = [shape.name, sorted(part.fingerprint for part in training), made_by]
    folder = cache_folder() / "models" / fingerprints.of_value(key)
    if not (folder / "config.json").exists():
        texts = (text.as_py() for part in training for text in part.rows["text"])
        with tempfile.TemporaryDirectory() as scratch:
            write_untrained(shape, texts, Path(scratch))
            # The configuration comes last, and so shows that the folder is whole.
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == "config.json"):
                with atomic_write(folder / file.name) as copy:
                    shutil.copyfile(file, copy)
    # The files are not fingerprinted, because they name the version of Transformers that wrote them.
    fingerprint = fingerprints.of_value([shape.name, load_tokenizer(folder).get_vocab()])
    return _Untrained(folder, None, fingerprint, shape)


def _longest_input(name: str, model: ModelFiles, task: type[Task]) -> int:
    try:
        config = pretrained.config_of(model.folder)
        if (kind := config.model_type) not in task.model_types and not getattr(config, "auto_map", None):
            raise InputError(
                f"Transformers has no head for this task on a model of type {kind}. Name another."
            )
        if not model.weight_bytes:
            raise InputError("it has no weights. Save the model into the same folder.")
        return longest_input(model.folder, load_tokenizer(model.folder))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # Transformers and its tokenisers raise errors of every type.
        advice = advice_on(error, "Check the model's files.")
        raise InputError(f"{name} does not load ({first_line(error)}). {advice}") from error
