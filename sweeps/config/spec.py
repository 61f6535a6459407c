"""The keys of a sweep file. `params.py` reads what goes under `params`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import has_unclear_password

SPLITS = ("train", "validation", "test", "unlabelled")
SELECTION_RULES = ("sources", "worst_source", "leave_one_out", "unlabelled")

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT_OF_TIME = r"(\d+(?:\.\d+)?) *(seconds?|secs?|s|minutes?|mins?|m|hours?|h|days?|d) *"


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"is {str(value).lower()}, but must be a number.")
    return value


def _auto_is_none(value: object) -> object:
    return None if isinstance(value, str) and value.lower() == "auto" else _not_a_flag(value)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _is_header(value: object) -> object:
    if isinstance(value, bool | None) or (isinstance(value, list) and all(isinstance(n, str) for n in value)):
        return value
    raise ValueError(f"is {value!r}, but must be true, false or a list of column names.")


def _is_name(name: str) -> str:
    if not name.strip(". ") or len(name.encode()) > 200 or not name.isprintable() or {"/", "\\"} & set(name):
        raise ValueError(f"is {name!r}, but names a folder. Use up to 200 bytes of text without / or \\.")
    return name


def _is_url(url: str) -> str:
    if url.startswith("file:") or ("://" not in url and url != "databricks"):
        raise ValueError(
            f"is {url!r}, but must be the URL of a server or database, such as sqlite:///runs.db."
        )
    return _has_clear_password(url)


def _has_clear_password(url: str) -> str:
    if has_unclear_password(url):
        raise ValueError(
            "has a second @, so it is unclear where its password ends. Within a password, write @ as %40 "
            "and / as %2F. Within a path, write @ as %40."
        )
    return url


def _in_seconds(value: object) -> object:
    if not isinstance(value, str) or value.isdecimal():
        return _not_a_flag(value)
    if not re.fullmatch(f"(?:{_AMOUNT_OF_TIME})+", text := value.strip().lower()):
        raise ValueError(f"is {value!r}, but must be seconds, or a time such as 90s, 45m, 1h 30m or 2d.")
    return sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_AMOUNT_OF_TIME, text))


Seconds = Annotated[
    Annotated[float, Field(gt=0)] | None,
    BeforeValidator(_in_seconds, json_schema_input_type=float | str | None),
]
Url = Annotated[str, AfterValidator(_is_url)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_flag)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]
Names = Annotated[
    list[Text], Field(min_length=1), BeforeValidator(_as_list, json_schema_input_type=str | list[str])
]


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_block(cls, value: object) -> object:
        return {} if value is None else value


class Columns(Block, extra="allow"):
    __pydantic_extra__: dict[str, Text]  # A plug-in task may have other roles.
    text: Text | None = None
    """The text, or the first text of a pair."""
    text_pair: Text | None = None
    """The second text of a pair."""
    label: Text | None = None
    """The class, or the right choice."""
    labels: Text | Annotated[list[Text], Field(min_length=2)] | None = None
    """For multi_label, the column with a row's labels, or a column of 0 and 1 for each label."""
    tokens: Text | None = None
    """For token_classification, the words."""
    tags: Text | None = None
    """For token_classification, a tag for each word, or spans of the text."""
    question: Text | None = None
    """The question, for extractive_qa and multiple_choice."""
    context: Text | None = None
    """The passage that a question is about."""
    answers: Text | None = None
    """The answer, or a list of those that are right."""
    id: Text | None = None
    """What the predictions call a question."""
    choices: Names | None = None
    """The column with the list of choices, or a column for each."""


class ReadingKeys(Block):
    """The keys that a domain sets for all its splits, and a split for itself."""

    columns: Columns = Columns()
    """Column names, where the usual ones are not found."""
    label_map: dict[str, Text | None] = {}
    """From a label as the file writes it to a class; null leaves its rows out."""
    limit: Count | None = None
    """Keep at most this many rows of a split, in the classes' proportions."""
    balance: bool = False
    """Cut every class down to the size of the smallest."""
    seed: Whole = 0
    """Seeds splitting, `limit` and `balance`."""
    delimiter: Text | None = None
    """One character, or `tab`."""
    separator: Text | None = None
    """For multi_label, what divides the labels within a cell."""
    encoding: Text | None = None
    """A Python codec, such as cp1251."""
    header: Annotated[bool | list[str] | None, BeforeValidator(_is_header)] = None
    """The column names of a file without a header; or true or false, for whether it has one."""
    quotes: bool | None = None
    """Whether double quotes enclose cells, or are text."""
    sheet: Text | None = None
    """The sheet of an Excel file."""


class SplitSpec(ReadingKeys):
    path: Text | None = None
    """A file, folder or pattern, relative to the sweep file."""
    dataset: Text | None = None
    """Anything that `datasets` loads."""
    split: Text | None = None
    """The data set's split; by default the one named like this key."""
    config: Text | None = None
    """The data set's configuration."""
    revision: Text | None = None
    """The data set's branch, tag or commit."""
    data_files: Text | None = None
    """The data set's files."""
    rows: SkipJsonSchema[Annotated[Any, PlainSerializer(str, when_used="unless-none")]] = None
    """A `Frame`, which only Python can give. A sweep's folder records its description."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.path, self.dataset, self.rows)) != 1:
            others = "" if self.rows is None else ", or in Python `rows`, but only one of them"
            raise ValueError(f"needs either `path` or `dataset`{others}.")
        stray = [key for key in ("split", "config", "revision", "data_files") if getattr(self, key)]
        if stray and not self.dataset:
            origin = "`path`" if self.path else "rows that are in memory"
            raise ValueError(f"has `{stray[0]}`, which goes with `dataset`, not with {origin}. Remove it.")
        return self


def _path_is_short_for_block(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


Split = Annotated[
    SplitSpec | None, BeforeValidator(_path_is_short_for_block, json_schema_input_type=str | SplitSpec | None)
]


class DomainSpec(ReadingKeys):
    train: Split = None
    """Labelled rows to train on."""
    validation: Split = None
    """Labelled rows that choose the best trial; by default a share of `train` is held out."""
    test: Split = None
    """Labelled rows that are scored, and decide nothing."""
    unlabelled: Split = None
    """Rows that get predictions."""
    data: Split = None
    """Labelled rows that are split 80/10/10 into train, validation and test."""
    domain_column: Text | None = None
    """A column whose values become the domains <name>.<value>."""
    merge: dict[Text, Annotated[list[Text], Field(min_length=2)]] = {}
    """Classes of `labels` that this domain does not tell apart, under the name that it uses."""
    annotates: Names | None = None
    """For multi_label, the labels that this domain was annotated with; by default those that it has."""

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if not self.splits():
            raise ValueError(f"names no data. Give at least one of {listed((*SPLITS, 'data'))}.")
        if self.data and (clash := [key for key in SPLITS[:3] if getattr(self, key)]):
            raise ValueError(f"has both `data`, which is split for you, and `{clash[0]}`. Remove one.")
        return self

    def splits(self) -> dict[str, SplitSpec]:
        """Return the splits that are given. Each inherits the keys that it does not set from the domain."""
        given = {key: split for key in (*SPLITS, "data") if (split := getattr(self, key))}
        return {key: self._inherit(split) for key, split in given.items()}

    def _inherit(self, split: SplitSpec) -> SplitSpec:
        inherited = {
            key: getattr(self, key) for key in ReadingKeys.model_fields.keys() - split.model_fields_set
        }
        columns = self.columns.model_copy(update=split.columns.model_dump(exclude_unset=True))
        return split.model_copy(update={**inherited, "columns": columns})


def _rule_or_domains(value: object) -> object:
    if isinstance(value, str):
        return value.lower() if value.lower() in SELECTION_RULES else [value]
    if isinstance(value, list) and value and all(isinstance(name, str) for name in value):
        return value
    raise ValueError(f"is {value!r}, but must be a list of domains or one of {listed(SELECTION_RULES)}.")


def _entries(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, dict) else value


PrunerName = Literal["asha", "median", "none"]


class SearchSpec(Block):
    sampler: Literal["tpe", "random", "grid", "gp"] = "tpe"
    """The sampler that proposes each trial's hyperparameters."""
    trials: Count | None = None
    """The total of all launches. By default 20 or a grid's size, and never more than there are points."""
    objective: Names = []
    """The validation metric to optimise, or a list of them. By default the task's first."""
    select_on: Annotated[
        Literal["sources", "worst_source", "leave_one_out", "unlabelled"] | list[str],
        BeforeValidator(_rule_or_domains),
    ] = "sources"
    """Whose validation splits give the objective: a rule, or a list of domains.

    `unlabelled` ranks the trials that do well on the sources by their agreement on the targets' text.
    """
    pruner: PrunerName | None = None
    """Stops poor trials early. By default asha; none for a grid and where the objective cannot judge."""
    seed: Whole = 0
    """Seeds the sampler."""
    first: Annotated[list[dict[str, Any]], BeforeValidator(_entries)] = []
    """Trials to run before the sampler's own. The settings that an entry leaves out are sampled."""
    warm_start: Text | None = None
    """The folder of an earlier sweep, whose best settings are tried first."""
    patience: Count | None = None
    """The search ends after this many trials in a row have not beaten the best."""
    seeds: Annotated[Count, Field(le=100)] = 1
    """A trial's objective is its mean over this many seeds."""
    time_limit: Seconds = None
    """How long trials may run over all launches, such as 8h. Those that are under way then stop."""
    trial_time_limit: Seconds = None
    """A trial that runs longer than this in one go has hung, and fails."""


Auto = Literal["auto"] | None


class Resources(Block):
    cpus: Annotated[
        Annotated[float, Field(gt=0)] | None,
        BeforeValidator(_auto_is_none, json_schema_input_type=float | Auto),
    ] = None
    """CPU cores for each trial. `auto` is one, and a share of any that would be idle."""
    gpus: Annotated[
        Annotated[float, Field(ge=0)] | None,
        BeforeValidator(_auto_is_none, json_schema_input_type=float | Auto),
    ] = None
    """GPUs for each trial, which may be a fraction. `auto` is one if there is any."""
    parallel: Annotated[Count | None, BeforeValidator(_auto_is_none, json_schema_input_type=int | Auto)] = (
        None
    )
    """The most trials at a time. `auto` is as many as fit."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] | None = None
    """Time between a trial's checkpoints. By default 30, or 20 times what writing one takes."""


class Spec(Block):
    """A shiftsweep sweep file."""

    name: Annotated[str, AfterValidator(_is_name)] = "sweep"
    """Names the sweep and its folder; by default the file's name."""
    task: Text = "classification"
    """What the model does: a built-in task, or your own as package.module:Class."""
    model: Any = None
    """A hub name, a folder, the shape of a language model from scratch, or a `choice` of them."""
    trust_remote_code: bool = False
    """Whether to run the Python code that comes with a model."""
    labels: Annotated[list[Text], Field(min_length=1)] | None = None
    """The classes, in the order that 0, 1, ... mean; by default those of the training data."""
    metrics: Annotated[list[Text], BeforeValidator(_as_list, json_schema_input_type=str | list[str])] = []
    """Further metrics: your own as package.module:Class, or one class's, such as recall.spam."""
    domains: Annotated[dict[Text, DomainSpec], Field(min_length=1)]
    """The data, by domain."""
    params: Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)] = {}
    """A trial's hyperparameters. Each is a value or a distribution."""
    search: SearchSpec = SearchSpec()
    """How trials are proposed, stopped and ranked."""
    resources: Resources = Resources()
    """What each trial gets."""
    keep: Whole = 3
    """How many of the best trials keep their weights."""
    text_sample: Annotated[Whole, Field(le=10_000)] | None = None
    """How many texts of each train split and each target go to MLflow. By default `tracking` gets none."""
    tracking: Url | None = None
    """An MLflow URI, in place of the database in the sweep's folder."""
    experiment: Annotated[Text, Field(max_length=450)] | None = None
    """Names the MLflow experiment; by default `name`. Databricks needs a path, such as /Shared/reviews."""
    ledger: Url | None = None
    """A database URL for Optuna, in place of the journal in the sweep's folder."""
    storage: Annotated[Text, AfterValidator(_has_clear_password)] | None = None
    """A path or s3:// URI for checkpoints, weights and predictions, in place of the sweep's folder."""
