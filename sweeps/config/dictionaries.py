"""Reading a sweep that is given as Python values. They go by way of YAML, so they mean what a file would."""

import io
import math
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables.frames import Frame, is_frame, is_instance
from shiftsweep.sweeps.config.document import Document, Keys, dotted_key
from shiftsweep.sweeps.config.parsing import MOST_LEVELS, MOST_VALUES, YamlReader, normalised_key
from shiftsweep.sweeps.config.spec import SPLITS

SOURCE = "The sweep's dictionary"

_FRAME_KEYS = ("rows", "path", "dataset")


class YamlWriter:
    """Writes Python values as YAML. A data frame is written as a token, for `attach_frames` to replace."""

    def __init__(self, takes_frames: bool = True) -> None:
        self._takes_frames = takes_frames
        self._frames: dict[str, object] = {}
        self._budget = MOST_VALUES
        self._place = SOURCE

    def document(self, values: Mapping[str, object]) -> Document:
        self._place = SOURCE
        return Document(SOURCE, YamlReader({}, lambda _line: SOURCE).read(self._text(values, ()), ()))

    def overrides(self, overrides: Mapping[str, object]) -> dict[str, str]:
        self._place = "The argument `overrides`"
        texts = {}
        for written, value in overrides.items():
            keys: Keys = ()
            for part in written.split("."):
                keys += (normalised_key(part, keys),)
            texts[written] = value if isinstance(value, str) else self._text(value, keys)
        return texts

    def attach_frames(self, document: Document) -> Document:
        """Put each data frame under its split's key `rows`."""
        for name, domain in _entries(document.values.get("domains")):
            for key, split in _entries(domain):
                block = split if isinstance(split, dict) else {"path": split}
                for frame_key in reversed(_FRAME_KEYS):
                    if isinstance(token := block.get(frame_key), str) and token in self._frames:
                        del block[frame_key]
                        if "rows" in block:
                            raise document.error(("domains", name, key), "is given rows twice. Remove one.")
                        domain[key] = block
                        block["rows"] = Frame(self._frames[token], f"{name}.{key}")
        return document

    def _text(self, value: object, keys: Keys) -> str:
        text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
        yaml.representer.sort_base_mapping_type_on_output = False  # The order of the domains matters.
        yaml.dump(self._plain(value, keys), text)
        return text.getvalue()

    def _plain(self, value: Any, keys: Keys) -> object:
        self._budget -= 1
        if self._budget < 0 or len(keys) > MOST_LEVELS:
            problem = f"is over the limit of {MOST_VALUES:,} values or {MOST_LEVELS} levels."
            raise self._error(keys[:3], f"{problem} Give rows as a data frame.")
        if is_frame(value):
            return self._token(value, keys)
        if is_instance(value, "datasets", "DatasetDict"):
            raise self._error(keys, "is a DatasetDict. Give each split one of its data sets.")
        if _is_split(keys) and not isinstance(value, str | os.PathLike | Mapping | None):
            rule = "must be a path, a pandas DataFrame, a datasets.Dataset or a dictionary"
            raise self._error(keys, f"is of type {type(value).__name__}, but {rule}.")
        if isinstance(value, Mapping):
            return self._block(value, keys)
        if isinstance(value, type):
            return self._class_name(value, keys)
        is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
        if is_list or getattr(value, "ndim", None) == 1:
            return [self._plain(item, (*keys, index)) for index, item in enumerate(value)]
        return self._scalar(value, keys)

    def _block(self, block: Mapping[Any, object], keys: Keys) -> dict[str, object]:
        plain = {}
        for written, value in block.items():
            scalar = self._scalar(written, keys)
            text = "null" if scalar is None else str(scalar)
            key = normalised_key(text.lower() if isinstance(scalar, bool) else text, keys)
            if key in plain:
                raise self._error((*keys, key), "is set twice, in two spellings. Remove one.")
            plain[key] = self._plain(value, (*keys, key))
        return plain

    def _scalar(self, value: Any, keys: Keys) -> object:
        if is_instance(value, "numpy", "floating"):
            value = float(str(value))  # A float32 of 0.1 is meant as 0.1.
        elif hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, float) and math.isnan(value):
            raise self._error(keys, "has NaN, which is neither a number nor a name. Leave it out.")
        if value is None:
            return None
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        # YAML takes no subclass, such as an enum.
        for kind, convert in ((bool, bool), (int, int), (float, float), (str, str.__str__)):
            if isinstance(value, kind):
                return convert(value)
        raise self._error(
            keys,
            f"has a value of type {type(value).__name__}, which a sweep cannot store. Use strings, numbers, "
            "lists and dictionaries, and for a plug-in its class.",
        )

    def _token(self, frame: object, keys: Keys) -> str:
        is_rows = _is_split(keys) or (_is_split(keys[:-1]) and keys[-1] in _FRAME_KEYS)
        if not (is_rows and self._takes_frames):
            problem = "is a data frame, which only a split can be, as in domains.NAME.train."
            raise self._error(keys, problem if self._takes_frames else "is a data frame. Save it as a file.")
        token = f"frame-{uuid.uuid4().hex}"
        self._frames[token] = frame
        return token

    def _class_name(self, plugin: type, keys: Keys) -> str:
        if plugin.__module__ == "__main__" or "." in plugin.__qualname__:
            raise self._error(keys, f"has the class {plugin.__name__}, {not_importable(plugin.__name__)}")
        return f"{plugin.__module__}:{plugin.__name__}"

    def _error(self, keys: Keys, problem: str) -> InputError:
        return InputError(f"{self._place}: {dotted_key(keys) or 'the sweep'} {problem}")


def not_importable(class_name: str) -> str:
    """Return the rest of a sentence about a class that was defined in a notebook or in a function."""
    return (
        "which neither the workers nor a later `shiftsweep resume` could import. Define it at the top of a "
        f"module, as with `%%writefile my_plugins.py` in a notebook, and name it as my_plugins:{class_name}."
    )


def _is_split(keys: Keys) -> bool:
    return len(keys) == 3 and keys[0] == "domains" and keys[2] in (*SPLITS, "data")


def _entries(block: object) -> list[tuple[str, Any]]:
    return list(block.items()) if isinstance(block, dict) else []
