"""The commands that end a sweep: its verdict, its report and its model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from shiftsweep.infra.errors import listed
from shiftsweep.infra.ray_jobs import is_jobs_url
from shiftsweep.sweeps import api
from shiftsweep.sweeps.cli import jobs
from shiftsweep.sweeps.cli.flags import Address, Executor, Folder, Json, RetryFailed, overrides_of, show

app = typer.Typer()


@app.command()
def confirm(
    folder: Folder,
    top: Annotated[int | None, typer.Option(metavar="K", help="The K best trials are the finalists.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The best for each value of a setting; by default method."),
    ] = None,
    trials: Annotated[list[int] | None, typer.Option("--trial", metavar="N", help="A finalist.")] = None,
    against: Annotated[
        int | None, typer.Option(metavar="N", help="The baseline; by default the best plain trial.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Fresh seeds for each; by default 5.")
    ] = None,
    retry_failed: RetryFailed = False,
    address: Address = None,
    executor: Executor = None,
    as_json: Json = False,
) -> None:
    """Retrain finalists and a baseline on fresh seeds, for a verdict."""
    from shiftsweep.sweeps.cli.verdict_text import print_verdict

    if address and is_jobs_url(address):
        flags = {"top": top, "by": by, "trial": trials, "against": against, "seeds": seeds}
        shared = {"retry-failed": retry_failed, "executor": executor}
        jobs.forward("confirm", folder, address, flags | shared, as_json)
        return
    result = api.confirm(
        folder,
        top=top,
        by=by,
        trials=trials or (),
        against=against,
        seeds=seeds,
        retry_failed=retry_failed,
        address=address,
        executor=executor,
    )
    show(result, print_verdict, as_json)


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default DIR/report.html.")] = None,
    as_json: Json = False,
) -> None:
    """Write the sweep's results as one HTML file."""
    result = api.report(folder, out=out)
    show(result, partial(_print_lines, result["answer"], result["report"]), as_json)


@app.command()
def soup(folder: Folder, as_json: Json = False) -> None:
    """Average the weights of the kept trials, as far as that helps."""
    show(api.soup(folder), _print_soup, as_json)


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder for the model.")],
    trial: Annotated[int | None, typer.Option(metavar="N", help="By default the best.")] = None,
    is_soup: Annotated[bool, typer.Option("--soup", help="The model that `soup` has made.")] = False,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train it again, on the validation rows too.")
    ] = False,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="A LoRA trial's adapter, in PEFT's format.")
    ] = False,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also put it in MLflow's model registry.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a trial's model, with its tokeniser and a model card."""
    result = api.export(
        folder, out, trial=trial, soup=is_soup, refit=refit, adapter=adapter, register=register
    )
    again = ", trained again with the validation rows" if refit else ""
    lines = [f"The {'adapter' if adapter else 'model'} of trial {result['trial']}{again}."]
    if is_soup:
        noun = "trial" if len(result["soup"]) == 1 else "trials"
        lines = [f"The soup of {noun} {listed(result['soup'])}."]
    if result["model_uri"]:
        lines.append(f"MLflow has it as {result['model_uri']}")
    show(result, partial(_print_lines, lines, result["folder"]), as_json)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `export` wrote.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The rows to score, with or without labels.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .parquet, .csv, .tsv or .jsonl to write.")],
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key of a domain, as in columns.text=body."),
    ] = None,
    trusts_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Run the model's own code.")
    ] = False,
    calibrated: Annotated[
        bool, typer.Option("--calibrated", help="Divide the logits by the model's temperature.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Score a file with an exported model."""
    from shiftsweep.analysis.metrics.classes import is_per_class

    result = api.predict(
        model, file, out, overrides=overrides_of(sets), trust_remote_code=trusts_code, calibrated=calibrated
    )
    lines = [f"Rows written: {result['rows']:,}"]
    shown = {name: value for name, value in result["metrics"].items() if not is_per_class(name)}
    if scores := ", ".join(f"{name} {value:.4f}" for name, value in shown.items()):
        lines.append(f"On the {result['labelled_rows']:,} with labels: {scores}")
    show(result, partial(_print_lines, lines, result["file"]), as_json)


def _print_soup(result: Mapping[str, Any]) -> None:
    from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
    from shiftsweep.sweeps.store.soup import soup_sentence, soup_table

    console = console_for(None)
    console.print(soup_sentence(result), style="bold")
    print_table(console, *soup_table(result))
    print_notes(console, result["notices"], [result["weights"]])


def _print_lines(lines: list[str], written: str, result: Mapping[str, Any]) -> None:
    from shiftsweep.sweeps.formatting.terminal import console_for, print_notes

    console = console_for(None)
    for line in lines:
        console.print(line)
    print_notes(console, result["notices"], [written])
