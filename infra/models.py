"""Finding a Hugging Face model's files, by hub name or folder."""

from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import user_path

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_MODEL_SUFFIXES = {".json", ".txt", ".model", ".jinja", *_WEIGHT_SUFFIXES}


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    revision: str | None  # the hub commit; a folder has none
    fingerprint: str

    def files(self) -> list[Path]:
        return _model_files(self.folder)

    @property
    def weight_bytes(self) -> int:
        """Of the larger of the two formats, where a folder has both."""
        sizes = (sum(f.stat().st_size for f in self.files() if f.suffix == s) for s in _WEIGHT_SUFFIXES)
        return max(sizes)


def find_model(name: str, base: Path, revision: str | None = None) -> ModelFiles:
    """The folder `name`, relative to `base`, or else the hub model, downloaded if need be."""
    folder = base / user_path(name.replace("\\", "/"))
    if (folder / "config.json").is_file():
        return ModelFiles(folder.resolve(), None, fingerprints.of_files(_model_files(folder)))
    if folder.is_dir() or name.startswith((".", "/", "~")):
        raise InputError(
            f"{folder} holds no config.json. Give a folder written by save_pretrained, or a hub name."
        )
    try:
        snapshot = _download(name, revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a folder, and the hub did not supply it ({first_line(error)}). "
            "Check the name and the connection; a private model needs HF_TOKEN."
        ) from error
    return ModelFiles(snapshot, snapshot.name, snapshot.name[: fingerprints.LENGTH])


def has_weights(folder: Path) -> bool:
    return any(file.suffix in _WEIGHT_SUFFIXES for file in folder.iterdir())


def _download(name: str, revision: str | None) -> Path:
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils.hub import cached_file

    # Loading fetches exactly the files that are needed, out of the many formats that a repository has.
    AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    AutoModel.from_pretrained(name, revision=revision, trust_remote_code=False)
    return Path(str(cached_file(name, "config.json", revision=revision, local_files_only=True))).parent


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix in _MODEL_SUFFIXES)
