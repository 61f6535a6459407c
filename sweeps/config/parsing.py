"""Parsing YAML text and `--set` arguments into a `Document`."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables.decoding import read_document
from shiftsweep.sweeps.config.document import Document, Keys, dotted_key
from shiftsweep.trainables.settings import BY_NAME

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000  # Each use of an alias counts again.
MOST_LEVELS = 30

_BY_CLASS_OR_DOMAIN = (*BY_NAME, "class_shares")
# The keys inside these blocks are the user's names. All other keys may be in any letter case.
_USER_NAMED = {"domains", "label_map", "merge", "groups", "focal_alpha", *_BY_CLASS_OR_DOMAIN}
# Under these, `007`, `1.10` and `true` are names and stay as written.
_TEXT_KEYS = {"name", "model", "labels", "label_map", "merge", "columns", "domain_column", "sheet", "path"}
_TEXT_KEYS |= {"dataset", "split", "config", "revision", "sources", "select_on", "groups", "warm_start"}
_TEXT_KEYS |= {"target_modules", "teacher_model"}
# Under these, a value is a keyword, and may be in any letter case.
_KEYWORD_KEYS = {
    "task",
    "optimizer",
    "schedule",
    "precision",
    "method",
    "mixture",
    "sampler",
    "pruner",
    "objective",
}
_KEYWORD_KEYS |= {"loss", "kind", "topic_model", "baseline", "unit", "by"}
# A plug-in's settings may have these names too, so they are keywords only in their own blocks.
_KEYWORD_SETTINGS = {("pretrain", "text"), ("self_training", "balance"), ("self_training", "pseudo_labels")}

_TAG = "tag:yaml.org,2002:"


def read_sweep_file(path: Path, overrides: Mapping[str, str]) -> Document:
    """Parse a sweep file. `overrides` maps dotted keys to YAML text that replaces the file's values."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES:,} bytes. Name the sweep file, not the data.")
        text = read_document(path, None).text
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Name a sweep file; `shiftsweep init` writes one."
        ) from None
    places: dict[Keys, str] = {}
    values = YamlReader(places, lambda line: f"{path}, line {line}").read(text, ())
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no keys such as `model:`. `shiftsweep init` writes an example.")
    return apply_overrides(Document(str(path), values, places), overrides)


def apply_overrides(document: Document, overrides: Mapping[str, str]) -> Document:
    for key, value in overrides.items():
        _override(document, key, value)
    return document


def _override(document: Document, written_key: str, text: str) -> None:
    place = f"--set {written_key}"
    keys: Keys = ()
    block = document.values
    *parents, last = _parts(written_key)
    for part in parents:
        keys += (key := normalised_key(part, keys),)
        if not isinstance(block.get(key), dict):
            # `train: a.csv` is short for `train: {path: a.csv}`.
            is_path = keys[0] == "domains" and isinstance(block.get(key), str)
            block[key] = {"path": block[key]} if is_path else {}
            document.places[keys] = place
        block = block[key]
    keys += (key := normalised_key(last, keys),)
    for stale in [known for known in document.places if known[: len(keys)] == keys]:
        del document.places[stale]
    document.places[keys] = place
    block[key] = YamlReader(document.places, lambda _line: place).read(text, keys)


def _parts(written_key: str) -> list[str]:
    # A domain of a `domain_column`, such as shop.toys, has a dot of its own.
    has_name = written_key.startswith(tuple(f"params.{key}." for key in _BY_CLASS_OR_DOMAIN))
    return written_key.split(".", 2 if has_name else -1)


def normalised_key(written: str, parent: Keys) -> str:
    if len(parent) > 3 and parent[-2] == "choice" and isinstance(parent[-1], int):
        parent = parent[:-2]  # This is one of a setting's values.
    is_users = bool(parent) and parent[-1] in _USER_NAMED and parent[:-1] != ("domains",)
    if is_users:
        return written
    block, dot, key = written.strip().partition(".")
    normalised = block.lower().replace("-", "_")
    return normalised + dot + (key and normalised_key(key, (normalised,)))


class YamlReader:
    def __init__(self, places: dict[Keys, str], place_of_line: Callable[[int], str]) -> None:
        self._places = places
        self._place_of_line = place_of_line
        self._yaml = YAML(typ="safe", pure=True)
        self._budget = MOST_VALUES

    def read(self, text: str, keys: Keys) -> Any:
        try:
            node = self._yaml.compose(text)
            return None if node is None else self._value(node, keys)
        except MarkedYAMLError as error:
            raise InputError(self._syntax_message(error, text)) from None
        except YAMLError as error:
            raise InputError(f"{self._place_of_line(1)}: this is not YAML ({first_line(error)}).") from None
        except RecursionError:
            raise InputError(f"{self._place_of_line(1)}: blocks nest over {MOST_LEVELS} deep.") from None

    def _value(self, node: Node, keys: Keys) -> Any:
        self._count_value(node, keys)
        if isinstance(node, SequenceNode):
            return [self._child(item, item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return {
                key: self._child(key_node, value, (*keys, key))
                for key, key_node, value in self._pairs(node, keys)
            }
        return self._scalar(node, keys)

    def _child(self, key_node: Node, node: Node, keys: Keys) -> Any:
        self._places[keys] = self._place(key_node)
        return self._value(node, keys)

    def _pairs(self, node: Node, keys: Keys) -> Iterator[tuple[str, Node, Node]]:
        """Yield a block's entries. Those from `<<` come first, so that the block's own replace them."""
        self._count_value(node, keys)
        entries: dict[str, tuple[Node, Node]] = {}
        for key_node, value in node.value:
            if key_node.tag == f"{_TAG}merge":
                for other in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(other, MappingNode):
                        raise InputError(f"{self._place(key_node)}: `<<` needs an alias of a block of keys.")
                    yield from self._pairs(other, keys)
                continue
            if not isinstance(key_node, ScalarNode):
                raise InputError(
                    f"{self._place(key_node)}: a key must be a name. Remove the brackets or quote it."
                )
            if (key := normalised_key(key_node.value, keys)) in entries:
                raise InputError(
                    f"{self._place(key_node)}: {dotted_key((*keys, key))} is already set on line "
                    f"{entries[key][0].start_mark.line + 1}. Remove one of the two."
                )
            entries[key] = key_node, value
        yield from ((key, key_node, value) for key, (key_node, value) in entries.items())

    def _scalar(self, node: Node, keys: Keys) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        path = [part for key in keys for part in (str(key).split(".", 1) if keys[0] != "domains" else [key])]
        parents = [None, *path]
        known_keys = {
            key for index, key in enumerate(path) if parents[index] not in ("domains", *_BY_CLASS_OR_DOMAIN)
        }
        if kind == "null" and not ("labels" in known_keys and isinstance(keys[-1], int)):
            return None
        if known_keys & _TEXT_KEYS or keys[-2:-1] == ("header",):
            return node.value
        if kind in ("int", "float", "bool"):
            try:
                return self._yaml.constructor.construct_object(node)
            except (ValueError, KeyError):
                return node.value
        if kind not in ("str", "timestamp", "value"):
            raise InputError(f"{self._place(node)}: the tag {node.tag} is not read. Quote the value.")
        is_keyword = known_keys & _KEYWORD_KEYS or _KEYWORD_SETTINGS.intersection(pairwise(path))
        return node.value.lower() if is_keyword and ":" not in node.value else node.value

    def _count_value(self, node: Node, keys: Keys) -> None:
        """Count a value against the limit, which stops aliases from expanding without bound."""
        self._budget -= 1
        if self._budget < 0 or len(keys) > MOST_LEVELS:
            raise InputError(
                f"{self._place(node)}: with its aliases written out, the file is over the limit of "
                f"{MOST_VALUES:,} values or {MOST_LEVELS} levels. Use fewer aliases."
            )

    def _place(self, node: Node) -> str:
        return self._place_of_line(node.start_mark.line + 1)

    def _syntax_message(self, error: MarkedYAMLError, text: str) -> str:
        number = error.problem_mark.line + 1
        line = "".join(text.splitlines()[number - 1 : number])
        if "\t" in line:
            problem = "YAML does not allow this tab. Use spaces."
        elif "escape" in error.problem:
            problem = "in double quotes a backslash starts an escape. Use / or single quotes."
        else:
            opened = error.context_mark and error.context_mark.line + 1
            since = f", in what starts on line {opened}" if opened and opened != number else ""
            problem = f"this is not YAML ({error.problem}{since}). Check indentation, brackets and quotes."
        return f"{self._place_of_line(number)}: {problem}"
