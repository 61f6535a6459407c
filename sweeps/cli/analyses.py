"""The commands that analyse predictions and texts."""

from pathlib import Path
from typing import Annotated

import typer

from shiftsweep.sweeps import api
from shiftsweep.sweeps.cli.flags import File, Folder, Json, Sets, overrides_of, show

app = typer.Typer()

Resamples = Annotated[int, typer.Option(metavar="N", help="For the intervals; 0 leaves them out.")]
_EMBEDDING = "A GloVe or word2vec file, or a Hugging Face encoder; by default all-MiniLM-L6-v2."
Embedding = Annotated[str | None, typer.Option(metavar="NAME_OR_FILE", help=_EMBEDDING)]


@app.command()
def calibration(
    path: Annotated[
        Path, typer.Argument(metavar="FILE|DIR", help="A predictions file, or a sweep's folder.")
    ],
    bins: Annotated[int, typer.Option(metavar="N", help="The number of bins.")] = 15,
    binning: Annotated[str, typer.Option(metavar="width|mass", help="What the bins have equally.")] = "width",
    p: Annotated[float, typer.Option("--p", metavar="P", help="The norm of the ECE.")] = 1,
    resamples: Resamples = 1000,
    trial: Annotated[int | None, typer.Option(metavar="N", help="Of a sweep; by default its best.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A .png, .svg or .pdf to draw; for a sweep, a folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure how far a model's confidence can be believed."""
    from shiftsweep.sweeps.cli.analysis_text import print_calibration

    result = api.calibration(
        path, bins=bins, binning=binning, p=p, resamples=resamples, trial=trial, plot=plot
    )
    show(result, print_calibration, as_json)


@app.command()
def similarity(
    a: Annotated[Path, typer.Argument(metavar="A", help="A file of texts.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    embedding: Embedding = None,
    samples: Annotated[int, typer.Option(metavar="N", help="The most texts of each.")] = 1000,
    task: Annotated[
        str, typer.Option("--task", metavar="TASK", help="Whose layout the files have.")
    ] = "classification",
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of the texts.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the sample and the clusters.")] = 0,
    as_json: Json = False,
) -> None:
    """Measure how alike two corpora are."""
    from shiftsweep.sweeps.cli.analysis_text import print_similarity

    result = api.similarity(a, b, embedding=embedding, samples=samples, task=task, column=column, seed=seed)
    show(result, print_similarity, as_json)


@app.command()
def correlate(
    sweeps: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Sweeps' folders, or names with --tracking.")
    ],
    tracking: Annotated[
        str | None, typer.Option(metavar="URI", help="An MLflow that has named sweeps.")
    ] = None,
    embedding: Embedding = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default each sweep's objective.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the heat maps.")] = None,
    as_json: Json = False,
) -> None:
    """Relate the similarity of domains to the scores across them."""
    from shiftsweep.sweeps.cli.analysis_text import print_correlations

    result = api.correlate(*sweeps, tracking=tracking, embedding=embedding, metric=metric, plot=plot)
    show(result, print_correlations, as_json)


@app.command()
def rank_sources(
    file: File,
    target: Annotated[str, typer.Option(metavar="NAME", help="The domain to choose a source for.")],
    sets: Sets = None,
    embedding: Embedding = None,
    samples: Annotated[int, typer.Option(metavar="N", help="The most texts of each domain.")] = 500,
    as_json: Json = False,
) -> None:
    """Rank a sweep file's sources by how like a target their text is."""
    from shiftsweep.sweeps.cli.analysis_text import print_source_ranking

    overrides = overrides_of(sets)
    result = api.rank_sources(file, target=target, overrides=overrides, embedding=embedding, samples=samples)
    show(result, print_source_ranking, as_json)


@app.command()
def estimate(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A sweep's folder.")] = None,
    source: Annotated[Path | None, typer.Option(metavar="FILE", help="Predictions with labels.")] = None,
    target: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same model's on the target.")
    ] = None,
    slices: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to slice by.")] = None,
    regex: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATTERN", help="A slice of the texts.")
    ] = None,
    functions: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Each of its functions is a slice.")
    ] = None,
    edges: Annotated[
        list[str] | None, typer.Option(metavar="A:B", help="Slices that shift together.")
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="How often slices are wrong.")
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="macro_f1, log_loss, brier or a column.")
    ] = "accuracy",
    ridge: Annotated[float, typer.Option(metavar="X", help="Mandoline's penalty on its coefficients.")] = 0,
    embedding: Embedding = None,
    resamples: Annotated[int, typer.Option(metavar="N", help="For the sampling ranges; 0 for none.")] = 200,
    top: Annotated[int, typer.Option(metavar="K", help="How many of a sweep's best trials.")] = 10,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Choose this many rows to label.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file for those rows.")] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="That file, with its labels filled in.")
    ] = None,
    random_sample: Annotated[
        bool, typer.Option("--random-sample", help="You drew the rows of --labels yourself, at random.")
    ] = False,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="The target to label, if a sweep has several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate a model's performance on a domain with few labels or none."""
    from shiftsweep.sweeps.cli.target_text import print_estimates, print_sample
    from shiftsweep.sweeps.estimating.request import read_noise, read_rules

    result = api.estimate(
        folder,
        source=source,
        target=target,
        slices=_split(slices),
        rules=read_rules(regex or [], functions),
        edges=_split(edges),
        noise=read_noise(noise) if noise else None,
        metric=metric,
        ridge=ridge,
        embedding=embedding,
        resamples=resamples,
        top=top,
        sample=sample,
        out=out,
        labels=labels or [],
        random_sample=random_sample,
        domain=domain,
    )
    show(result, print_sample if sample else print_estimates, as_json)


@app.command()
def evaluate(
    folder: Folder,
    domain: Annotated[str, typer.Option(metavar="NAME", help="One without a test split, or a new one.")],
    test: Annotated[Path, typer.Option(metavar="FILE", help="Its labelled rows.")],
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key for reading them, as in columns.text=body."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a finished sweep on labels that came later, without training."""
    from shiftsweep.sweeps.cli.target_text import print_evaluation

    show(
        api.evaluate(folder, domain=domain, test=test, overrides=overrides_of(sets)),
        print_evaluation,
        as_json,
    )


def _split(lists: list[str] | None) -> list[str]:
    return [name.strip() for written in lists or [] for name in written.split(",") if name.strip()]
