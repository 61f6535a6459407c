"""Location and checks of a Hugging Face model's files, by hub name or folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import user_path

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_MODEL_SUFFIXES = {".json", ".txt", ".model", ".jinja", ".py", *_WEIGHT_SUFFIXES}
_TOKENIZER_SUFFIXES = {".codes", ".spm", ".tiktoken"}

_trusted: dict[Path, bool] = {}


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    revision: str | None  # The hub commit, or None for a local folder.
    fingerprint: str

    def files(self) -> list[Path]:
        """Return all that a copy of the model needs, which a tokeniser's own files are part of."""
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=is_trusted(self.folder))
        own = [self.folder / name for name in tokenizer.vocab_files_names.values()]
        return sorted({*_model_files(self.folder), *filter(Path.is_file, own)})

    @property
    def weight_bytes(self) -> int:
        """The size of the weights, in the larger format if the folder has both."""
        sizes = dict.fromkeys(_WEIGHT_SUFFIXES, 0)
        for file in _model_files(self.folder):
            if file.suffix in sizes:
                sizes[file.suffix] += file.stat().st_size
        return max(sizes.values())


def set_trust(folder: Path, is_trusted: bool) -> None:
    """Record whether this process may run the code in a model's folder."""
    _trusted[folder.resolve()] = is_trusted


def is_trusted(folder: Path) -> bool:
    return _trusted.get(folder.resolve(), False)


def advice_on(error: Exception, otherwise: str) -> str:
    """Return the advice for a model that does not load."""
    if "trust_remote_code" in str(error):
        return "If you trust its code, add `trust_remote_code: true`."
    return otherwise


def find_model(name: str, base: Path, revision: str | None = None, trusts_code: bool = False) -> ModelFiles:
    """Return the model in the folder `name`, relative to `base`, or else download the hub's model."""
    folder = base / user_path(name.replace("\\", "/"))
    if (folder / "config.json").is_file():
        set_trust(folder, trusts_code)
        return ModelFiles(folder.resolve(), None, fingerprints.of_files(_model_files(folder)))
    if folder.is_dir() or name.startswith((".", "/", "~")):
        raise InputError(
            f"{folder} holds no config.json. Give a folder written by save_pretrained, or a hub name."
        )
    try:
        snapshot = _download_with_code(name, revision) if trusts_code else _download(name, revision)
    except (ImportError, ValueError, OSError) as error:
        from huggingface_hub.errors import HFValidationError

        if not isinstance(error, OSError | HFValidationError):
            advice = advice_on(error, "It may need another package, or a newer Transformers.")
            raise InputError(f"{name} does not load ({first_line(error)}). {advice}") from error
        raise InputError(
            f"{name} is not a folder, and the hub did not supply it ({first_line(error)}). "
            "Check the name and the connection; a private model needs HF_TOKEN."
        ) from error
    set_trust(snapshot, trusts_code)
    return ModelFiles(snapshot, snapshot.name, snapshot.name[: fingerprints.LENGTH])


def has_weights(folder: Path) -> bool:
    return any(file.suffix in _WEIGHT_SUFFIXES for file in folder.iterdir())


def random_weights(loading_info: Mapping[str, Any]) -> set[str]:
    """Return the weights that `from_pretrained` initialised at random, being missing or of another shape."""
    return set(loading_info["missing_keys"]) | {name for name, *_ in loading_info["mismatched_keys"]}


def require_body_weights(model: Any, loading_info: Mapping[str, Any], unused: tuple[str, ...] = ()) -> None:
    """Raise an `InputError` if part of the pretrained network is random. A head or a pooler may be new."""
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    heads = ("lm_head.", "qa_outputs.", "classifier.", "classification_head.", "score.", "pooler.", *unused)
    missing = sorted(
        name
        for name in random_weights(loading_info)
        if name.startswith(prefix) and not name.removeprefix(prefix).startswith(heads)
    )
    if not missing:
        return
    shapes = {name: (list(saved), list(wanted)) for name, saved, wanted in loading_info["mismatched_keys"]}
    if missing[0] in shapes:
        saved, wanted = shapes[missing[0]]
        raise InputError(
            f"its weight {missing[0]} has the shape {saved}, but its config.json implies {wanted}, so that "
            "part would be random. Save the model again with save_pretrained."
        )
    unexpected = sorted(loading_info["unexpected_keys"])
    similar = [name for name in unexpected if name.endswith(missing[0].removeprefix(prefix))]
    instead = f" It has names such as {(similar or unexpected)[0]}." if unexpected else ""
    raise InputError(
        f"{len(missing):,} of its weights are missing, such as {missing[0]}, so the network would be random."
        f"{instead} Save it again with save_pretrained on the model itself, not on a wrapper such as "
        "torch.compile's or DataParallel's."
    )


def require_embeddings(token_id: int, tokenizer: Any, config: Any) -> None:
    """Raise an `InputError` if the model has no embedding for this token of its tokeniser."""
    size = getattr(config.get_text_config(), "vocab_size", None)
    if size and token_id >= size:
        raise InputError(
            f"the tokeniser gives {tokenizer.convert_ids_to_tokens(token_id)!r} the id {token_id:,}, but the "
            f"model has only {size:,} embeddings. Call `model.resize_token_embeddings(len(tokenizer))`, and "
            "save the model again."
        )


def _download(name: str, revision: str | None) -> Path:
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils.hub import cached_file

    # Loading fetches exactly the files that are needed, out of the many formats that a repository has.
    AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    # For a model that has only .bin weights, Transformers would post its name to a conversion service.
    with environment({"DISABLE_SAFETENSORS_CONVERSION": "1"}):
        AutoModel.from_pretrained(name, revision=revision, trust_remote_code=False)
    return Path(str(cached_file(name, "config.json", revision=revision, local_files_only=True))).parent


def _download_with_code(name: str, revision: str | None) -> Path:
    """Download a model without loading it, since its code may define only the task's class."""
    from huggingface_hub import snapshot_download

    def fetch(suffixes: set[str]) -> Path:
        patterns = [f"*{suffix}" for suffix in suffixes]
        folder = snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
        return Path(folder)

    snapshot = fetch(_MODEL_SUFFIXES - {".bin"} | _TOKENIZER_SUFFIXES)
    return snapshot if has_weights(snapshot) else fetch({".bin"})


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix in _MODEL_SUFFIXES)
