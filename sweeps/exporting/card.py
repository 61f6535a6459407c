"""An export's model card, in Markdown."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.estimating.latest import estimates_of
from shiftsweep.sweeps.exporting.choosing import ChosenModel, Refit
from shiftsweep.sweeps.exporting.description import Description
from shiftsweep.sweeps.exporting.usage import Usage
from shiftsweep.sweeps.formatting.estimates import basis_of, interval_meaning, metric_of
from shiftsweep.sweeps.formatting.leaderboard import objective_meaning, score_table, tally
from shiftsweep.sweeps.formatting.markdown import markdown_table, markdown_text
from shiftsweep.sweeps.formatting.verdict_sentences import verdicts_on
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import Results
from shiftsweep.sweeps.tasks.registry import find_task
from shiftsweep.sweeps.wording import counted, value_text, with_interval
from shiftsweep.trainables.config import KEPT_EPOCH

_ABSOLUTE_PATH = re.compile(r"(^|[\s(])~?/\S")


def model_card(described: Description, chosen: ChosenModel, sweep: ReportData, usage: Usage) -> str:
    manifest, results, task_spec = sweep.manifest, sweep.results, find_task(described.task)
    run = chosen.run
    base = run.params["model"]
    revision = manifest.models[base].revision
    header = {"library_name": usage.library, "pipeline_tag": task_spec.pipeline_tag}
    header |= {"base_model": base} if revision else {}
    origin = f"{base} at {revision[:8]}" if revision else Path(base).name
    training = f"trained on {listed(described.trained_on)}" if described.trained_on else "evaluated as it is"
    which = (
        f"the mean of trials {listed(described.soup)}"
        if len(described.soup) > 1
        else f"trial {described.trial}"
    )
    if chosen.refit:
        which = f"the recipe of {which}"
    settings = [[name, value_text(value, exact=True)] for name, value in described.params.items()]
    notices = [*chosen.notices, *_of_sweep(manifest), *run.notices]
    remarks = dict.fromkeys([*_remarks(described, run, results), *notices])
    blocks = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# {markdown_text(described.sweep)}",
        markdown_text(f"{origin}, {training}. It is {which} of a shiftsweep sweep."),
        *(_refit_results(chosen.refit, run, results) if chosen.refit else ["## Results"]),
        _scores(run.metrics, run, results),
        "\n".join(f"- {markdown_text(remark)}" for remark in remarks),
        *_estimates(chosen, sweep),
        "## Use",
        usage.markdown,
        f"## Settings of trial {described.trial}",
        markdown_table(["setting", "value"], settings, labels=2),
    ]
    return "\n\n".join(blocks) + "\n"


def _scores(metrics: Mapping[str, float], run: TrialRecord, results: Results) -> str:
    return markdown_table(*score_table(metrics, run.trained_on, run.adapted_to, results.objectives), labels=3)


def _estimates(chosen: ChosenModel, sweep: ReportData) -> list[str]:
    """Return the section on the unlabelled targets. Only the search's own trials have estimates."""
    record = sweep.ledger.records[chosen.trial]
    if record.outcome != "complete":
        return []
    estimates = sweep.estimates if record.number == sweep.results.best else estimates_of(sweep, record)
    rows = [[estimate["domain"], basis_of(estimate), with_interval(estimate)] for estimate in estimates]
    if not rows:
        return []
    section = [
        "## Estimates",
        markdown_table(["unlabelled target", "by", f"{metric_of(estimates[0])} (interval)"], rows, labels=2),
        interval_meaning(estimates),
    ]
    if chosen.refit or len(chosen.soup) > 1 or chosen.storage.part:
        section.append(
            f"These are for trial {chosen.trial}'s own model in the search, not for these weights."
        )
    return section


def _refit_results(refit: Refit, run: TrialRecord, results: Results) -> list[str]:
    """Return the section on a refitted model, and the start of that on the model before it."""
    scores = "The sweep has no test split, so it has not been scored."
    if refit.test_metrics:
        scores = _scores(refit.test_metrics, run, results)
    return [
        "## Results of this model",
        f"It was trained again, up to epoch {value_text(float(refit.epochs))}, on the training rows and "
        f"{counted(refit.added_rows, 'validation row')}, so it has no validation scores.",
        scores,
        *(markdown_text(notice) for notice in refit.notices),
        "## Results of the earlier model",
        f"Every score, verdict and temperature in this section belongs to trial {run.number}'s own model, "
        "which was trained without the validation rows. They were not measured on these weights.",
    ]


def _remarks(described: Description, run: TrialRecord, results: Results) -> list[str]:
    ranked = [trial for trial in results.to_dict()["trials"] if trial["state"] in ("complete", "pruned")]
    basis = f"the {objective_meaning(results)}"
    if results.select_on == "unlabelled":
        basis += " and their agreement on the targets' unlabelled text"
    remarks = [
        f"These are one run's scores, in {described.precision}. The sweep ranked "
        f"{counted(len(ranked), 'trial')} by {basis}, so a leader's "
        "validation scores are partly luck. Test scores decided nothing."
    ]
    if KEPT_EPOCH in run.metrics:
        remarks.append(f"Early stopping kept the weights of epoch {value_text(run.metrics[KEPT_EPOCH])}.")
    if results.state != "complete":
        remarks.append(f"The sweep was unfinished when this was exported: {tally(results)}.")
    if not described.soup:
        remarks += _verdict(described.trial, results.confirmation or {})
    if described.labels:
        remarks.append(f"Its classes are {listed(described.labels, most=100)}.")
    for domain, merge in described.merges.items():
        remarks += [f"For {domain}, {name} is the sum of {listed(parts)}." for name, parts in merge.items()]
    if described.temperature:
        remarks.append(f"Its temperature, fitted on validation data, is {described.temperature:.3f}.")
    return remarks


def _of_sweep(manifest: Manifest) -> list[str]:
    """Return the notes on the data and the selection. A card gets published, so it names no local path."""
    base = f"{Path(manifest.file).parent}/"
    notices = [notice.replace(base, "") for notice in manifest.notices]
    return [notice for notice in notices if not _ABSOLUTE_PATH.search(notice)]


def _verdict(trial: int, result: Mapping[str, Any]) -> list[str]:
    """Return what the latest confirmation says of this trial, with all its caveats."""
    finalists = result.get("finalists", [])
    involved = [
        finalist for finalist in finalists if trial in (finalist["trial"], finalist["baseline"]["trial"])
    ]
    if not involved:
        return []
    prefix = f"{'Outdated, on' if result['outdated'] else 'On'} {counted(len(result['seeds']), 'fresh seed')}"
    verdicts = [f"{prefix}: {' '.join(verdicts_on(result, finalist))}" for finalist in involved]
    return [*verdicts, *result["notices"]]
