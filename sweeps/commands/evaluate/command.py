"""The `evaluate` command, which adds a test split to a sweep and scores its finished runs on it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow.parquet as pq

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tables import Frame
from shiftsweep.sweeps.commands.evaluate.reading import read_test
from shiftsweep.sweeps.commands.evaluate.scoring import Scorer
from shiftsweep.sweeps.data.corpus import Corpus, Part, texts_of
from shiftsweep.sweeps.estimating.latest import estimates_of
from shiftsweep.sweeps.reporting.report import report_after_launch
from shiftsweep.sweeps.result_types import EvaluateResult
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.editing import editing_sweep
from shiftsweep.sweeps.store.label_samples import load_sample
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import AddedTest
from shiftsweep.sweeps.store.portable import publish
from shiftsweep.sweeps.store.snapshot import load_snapshot, save_snapshot
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.sync import MlflowSync
from shiftsweep.trainables.config import predictions_file

_MOSTLY = 0.9


class _Scores(NamedTuple):
    metrics: dict[str, float]
    origin: str | None
    notices: list[str]


def evaluate_sweep(
    folder: Path, domain: str, file: Path | Frame, overrides: Mapping[str, str]
) -> EvaluateResult:
    if not domain.strip():
        raise InputError("--domain is empty. Name one of the sweep's domains, or a new one.")
    with editing_sweep(folder) as (sweep, notices):
        sweep.require_completed()
        known = load_snapshot(folder, sweep.manifest)
        test = read_test(sweep, known, domain, file, overrides)
        for part in test.parts:
            _refuse_other_rows(part, known)
            _refuse_other_classes(part.domain, test, known)
            _refuse_chosen_rows(part, known, sweep)
        corpus = known.with_added(test)
        sweep.ledger = Ledger.open(sweep.paths.ledger, sweep.manifest.id, writing=True)
        # Estimates are taken before the new labels can reach their back-test.
        estimates = estimates_of(sweep, sweep.completed[0])
        storage, trials, added = sweep.storage.claim(), [], dict(sweep.manifest.added_tests)
        for part in test.parts:
            scored = _score_runs(sweep, corpus, part, storage)
            trials += _trial_entries(sweep, part, scored)
            notices += _notices(sweep, part, scored)
            own = [notice for notice in test.notices if notice.startswith(part.name)]
            added.setdefault(part.domain, AddedTest(notices=own, estimate=_checked(estimates, part, scored)))
        sweep = _record(sweep, corpus, added, storage)
        mlflow = MlflowSync(sweep, None)
        mlflow.close()
        report, problems = report_after_launch(sweep, mlflow.is_up_to_date)
    result = {
        "metric": sweep.config.search.objective[0],
        "best": sweep.completed[0].number,
        "rows": {part.domain: len(part.rows) for part in test.parts},
        "trials": trials,
        "estimates": list(filter(None, (added[part.domain].estimate for part in test.parts))),
        "report": report,
        "notices": [*test.notices, *notices, *mlflow.take_notices(), *problems],
    }
    return cast(EvaluateResult, result)


def _refuse_other_rows(part: Part, known: Corpus) -> None:
    for earlier in known.parts_of("test", [part.domain]):
        if earlier.fingerprint != part.fingerprint or not earlier.is_added:
            raise InputError(
                f"{part.domain} has a test split already, which results may rest on. For other rows, give "
                f"--domain a new name, such as {part.domain}-2."
            )


def _refuse_other_classes(domain: str, test: Corpus, known: Corpus) -> None:
    if domain in known.domains and test.classes.names_in(domain) != known.classes.names_in(domain):
        raise InputError(
            f"{domain} has another `merge` in this sweep. Remove it, or give --domain a new name."
        )


def _refuse_chosen_rows(part: Part, known: Corpus, sweep: Sweep) -> None:
    """Refuse the rows of `estimate --sample`, among which the hard ones are too common."""
    columns = sweep.task_spec.text_columns
    texts = texts_of(part.rows, columns)
    for pool in known.parts_of("unlabelled", known.domains):
        if (
            (sample := load_sample(sweep, pool.domain))
            and sample.chosen
            and not sweep.task_spec.sample_metrics
        ):
            drawn = set(texts_of(pool.rows.take(sample.chosen), columns))
            is_all = len(texts) >= _MOSTLY * len(pool.rows)
            if not is_all and sum(text in drawn for text in texts) >= _MOSTLY * len(texts):
                raise InputError(
                    "These rows were chosen by `estimate --sample`, which favours the hard ones, so their "
                    "plain scores would be too low. Give the file to `shiftsweep estimate --labels`."
                )


def _score_runs(sweep: Sweep, corpus: Corpus, part: Part, storage: Storage) -> dict[int, _Scores]:
    """Score the search's trials and the confirmation's runs. Return the trials' evaluations."""
    scorer = Scorer(sweep, corpus, part)
    sweep.ledger, scored = _score_study(sweep.ledger, scorer, part, storage)
    if confirmation := sweep.ledger.sibling(CONFIRM):
        _score_study(confirmation, scorer, part, storage.within(CONFIRM))
    return scored


def _score_study(
    ledger: Ledger, scorer: Scorer, part: Part, storage: Storage
) -> tuple[Ledger, dict[int, _Scores]]:
    scored, scores = {}, {}
    for number, record in ledger.records.items():
        if record.outcome == "complete" and (run := scorer.score(record, storage)):
            with storage.commit(predictions_file(number, "test", part.domain)) as path:
                pq.write_table(run.evaluation.predictions, path)
            metrics = {name: value for name, value in run.evaluation.metrics.items() if math.isfinite(value)}
            scored[number] = _Scores(metrics, run.origin, run.evaluation.notices)
            scores[number] = {f"{part.name}/{name}": value for name, value in metrics.items()}
    return ledger.with_test_scores(part.domain, scores), scored


def _trial_entries(sweep: Sweep, part: Part, scored: Mapping[int, _Scores]) -> list[dict[str, Any]]:
    entries = []
    for record in sweep.completed:
        run = scored.get(record.number, _Scores({}, None, []))
        entries.append(
            {"trial": record.number, "domain": part.domain, "from": run.origin, "metrics": run.metrics}
        )
    return entries


def _notices(sweep: Sweep, part: Part, scored: Mapping[int, _Scores]) -> list[str]:
    best = scored.get(sweep.completed[0].number)
    notices = [f"{part.name} {notice}" for notice in best.notices] if best else []
    if missing := [record.number for record in sweep.completed if record.number not in scored]:
        notices.append(
            f"Not scored on {part.name}, for having no weights and no predictions of those rows: "
            f"trial {listed(missing, most=10)}. `shiftsweep confirm` trains finalists again to score them."
        )
    return notices


def _checked(
    estimates: list[dict[str, Any]], part: Part, scored: Mapping[int, _Scores]
) -> dict[str, Any] | None:
    """Return the best trial's earlier estimate for the domain, with the score that it should have had."""
    for entry in estimates:
        if entry["domain"] != part.domain or entry["trial"] not in scored:
            continue
        metrics = scored[entry["trial"]].metrics
        truth = metrics["exact_match"] / 100 if "exact_match" in metrics else metrics.get("accuracy")
        if "metric" in entry:
            truth = metrics.get(entry["metric"])
        if truth is not None:
            held = entry["low"] <= truth <= entry["high"]
            return entry | {"truth": truth, "error": entry["value"] - truth, "held": held}
    return None


def _record(sweep: Sweep, corpus: Corpus, added: dict[str, AddedTest], storage: Storage) -> Sweep:
    """Write the manifest. Until then the sweep has no such split, so an interrupted command can run again."""
    notices = [*sweep.manifest.notices, *(notice for test in added.values() for notice in test.notices)]
    changes = {"data": save_snapshot(sweep.folder, corpus), "added_tests": added}
    manifest = sweep.manifest.model_copy(update=changes | {"notices": list(dict.fromkeys(notices))})
    manifest.write(sweep.folder)
    if manifest.home:
        publish(sweep.folder, manifest, {}, storage)
    return Sweep(manifest, sweep.paths)
