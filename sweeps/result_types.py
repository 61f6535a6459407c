"""The dictionaries that the commands return, and print with `--json`. Their manual pages explain each key."""

from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]


class JobResult(TypedDict):
    job: str
    job_state: str
    folder: str
    address: str
    notices: NotRequired[list[str]]


class ConfirmResult(TypedDict):
    state: Literal["complete", "failed"]
    metric: str
    direction: str
    objective: str
    objective_direction: str
    seeds: list[int]
    domains: list[str]
    split: Literal["test", "held_out"]
    finalists: list[Json]
    baseline: Json
    comparisons: list[Json]
    method_effects: list[Json]
    points: NotRequired[dict[str, float | None]]
    outdated: bool
    report: str | None
    notices: list[str]


class TableResult(TypedDict):
    metric: str
    points: float | None
    split: str
    domains: list[str]
    targets: list[str]
    settings: list[str]
    rows: list[Json]
    text: str
    notices: list[str]


class CompareResult(TypedDict):
    metric: str
    direction: str
    points: float | None
    level: float
    sweeps: list[Json]
    domains: list[Json]
    targets: list[str]
    comparisons: list[Json]
    settings: list[Json]
    data: list[Json]
    notices: list[str]


class ReportResult(TypedDict):
    report: str
    answer: list[str]
    notices: list[str]


class SoupResult(TypedDict):
    trials: list[int]
    candidates: list[Json]
    best: int | None
    metric: str
    judged_on: list[str]
    metrics: dict[str, float]
    leader_metrics: dict[str, float]
    weights: str
    predictions: str
    notices: list[str]


class ExportResult(TypedDict):
    folder: str
    trial: int
    soup: list[int]
    seed: int
    temperature: float | None
    model_uri: str | None
    refit: bool
    adapter: bool
    notices: list[str]


class PredictResult(TypedDict):
    file: str
    rows: int
    labelled_rows: int
    metrics: dict[str, float]
    notices: list[str]


class CalibrationResult(TypedDict):
    accuracy: float
    ece: float
    debiased_ece: float | None
    soft_ece: float
    smooth_ece: float
    mce: float
    overconfidence: float | None
    underconfidence: float | None
    brier: float
    log_loss: float
    binning: Json
    resamples: int
    notices: list[str]
    plots: list[str]
    # A file has these keys.
    rows: NotRequired[int]
    confidence: NotRequired[float]
    ece_if_calibrated: NotRequired[float]
    intervals: NotRequired[dict[str, list[float]]]
    bins: NotRequired[list[Json]]
    scaled: NotRequired[Json | None]
    # A sweep has these keys.
    trial: NotRequired[int]
    domains: NotRequired[list[Json]]
    augmentation: NotRequired[list[Json]]


class SimilarityResult(TypedDict):
    metrics: dict[str, Json]
    embedding: str
    texts: list[int]
    warnings: list[str]


class CorrelateResult(TypedDict):
    pooled: Json
    by_source: Json
    by_target: Json
    consistency: Json
    target_consistency: Json
    adjusted: Json
    out_of_domain: Json
    pairs: list[Json]
    rankings: list[Json]
    metrics: dict[str, str]
    embedding: str
    warnings: list[str]
    plots: list[str]


class RankSourcesResult(TypedDict):
    target: str
    split: str
    measure: str
    sources: list[Json]
    recommended: list[str]
    advice: str
    texts: dict[str, int]
    embedding: str
    warnings: list[str]


class EvaluateResult(TypedDict):
    metric: str
    best: int
    rows: dict[str, int]
    trials: list[Json]
    estimates: list[Json]
    report: str | None
    notices: list[str]


class SampleResult(TypedDict):
    file: str
    domain: str | None
    rows: int
    classes: list[str]
    advice: str
    warnings: list[str]


class EstimateResult(TypedDict):
    metric: str
    lead: str
    estimates: dict[str, Json]
    labels: list[Json]
    warnings: list[str]
    # Two files have these keys, and so does each of a sweep's `targets`.
    margin: NotRequired[float]
    bounds: NotRequired[list[float]]
    back_tested_on: NotRequired[int]
    truth: NotRequired[float | None]
    rows: NotRequired[dict[str, int]]
    slices: NotRequired[list[Json]]
    unsupported_share: NotRequired[float]
    moment_gap: NotRequired[float | None]
    # A sweep has these keys.
    targets: NotRequired[list[Json]]
    errors: NotRequired[dict[str, Json]]
    earlier: NotRequired[list[Json]]
