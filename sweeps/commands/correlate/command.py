"""The `correlate` command, which tests whether the similarity of source and target predicts the score."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np

from shiftsweep.analysis import plots
from shiftsweep.analysis.embedding import Embedding, Vectors
from shiftsweep.analysis.similarity.correlation import COEFFICIENTS, Pair, correlations
from shiftsweep.analysis.similarity.measures import RANKED_BY, compare
from shiftsweep.analysis.similarity.plots import correlation_maps, transfer_maps
from shiftsweep.infra.errors import InputError, ShiftsweepError
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.sweeps.commands.correlate.matrix import Matrix, read_matrices
from shiftsweep.sweeps.commands.similarity import embed_all
from shiftsweep.sweeps.result_types import CorrelateResult
from shiftsweep.sweeps.store.analyses import save_analysis
from shiftsweep.sweeps.tracking.redaction import redacted_analysis
from shiftsweep.trainables.config import file_stem

_TOO_FEW_TARGETS = 5  # With fewer, a two-sided permutation p-value cannot get under 0.05.


def correlate_sweeps(
    sweeps: Sequence[Path], tracking: str | None, embedding: str | None, metric: str | None, plot: Path | None
) -> CorrelateResult:
    if not sweeps:
        raise InputError("Name at least one sweep.")
    warnings: list[str] = []
    with quietly():
        with asking_mlflow():
            listing = []
            for sweep in sweeps:
                listing += read_matrices(sweep, tracking, metric and metric.lower(), warnings)
        matrices = _named(listing)
        if len(directions := {matrix.higher_is_better for matrix in matrices.values()}) > 1:
            raise InputError(
                "Higher is better in some of these sweeps and worse in others. Choose with --metric."
            )
        higher, embed = directions.pop(), Embedding(embedding)
        by_sweep = {name: _pairs(name, matrix, embed, warnings) for name, matrix in matrices.items()}
        pairs = [pair for entries in by_sweep.values() for pair in entries]
        result = {
            **correlations(pairs, higher),
            "out_of_domain": correlations([pair for pair in pairs if not pair["in_domain"]], higher),
            "pairs": pairs,
            "rankings": _rankings(pairs),
            "metrics": {name: matrix.metric for name, matrix in matrices.items()},
            "embedding": embed.name,
        }
        if max(entries[RANKED_BY]["n"] for entries in result["by_source"].values()) < _TOO_FEW_TARGETS:
            warnings.append(f"With under {_TOO_FEW_TARGETS} targets, no source's Kendall can reach p < 0.05.")
        figures = {"correlations": correlation_maps(result, higher)}
        for name, entries in by_sweep.items():
            figures[f"transfer-{file_stem(name)}"] = transfer_maps(entries, matrices[name].metric, higher)
        result["warnings"] = list(dict.fromkeys(warnings))
        for name, matrix in matrices.items():
            if matrix.folder:
                save_analysis(
                    matrix.folder, "correlate", {**result, "sweep": name, "higher_is_better": higher}
                )
        _log(result, {f"{name}.png": plots.rendered(figure) for name, figure in figures.items()}, matrices)
    result["plots"] = [str(plot / f"{name}.png") for name in figures] if plot else []
    for path, figure in zip(result["plots"], figures.values(), strict=False):
        plots.save(figure, Path(path))
    return cast(CorrelateResult, result)


def _named(matrices: Sequence[Matrix]) -> dict[str, Matrix]:
    """Return the distinct matrices, each under a unique name."""
    distinct = {matrix.sweep_id: matrix for matrix in matrices}.values()
    counts = Counter(matrix.name for matrix in distinct)
    return {
        f"{matrix.name} ({matrix.sweep_id[:6]})" if counts[matrix.name] > 1 else matrix.name: matrix
        for matrix in distinct
    }


def _pairs(sweep: str, matrix: Matrix, embed: Embedding, warnings: list[str]) -> list[Pair]:
    texts = {
        (split, domain): sample
        for split, by_domain in matrix.samples.items()
        for domain, sample in by_domain.items()
    }
    whole = embed_all(
        embed, [(f"{sweep}: {'/'.join(place)}", sample) for place, sample in texts.items()], warnings
    )
    # A small sample looks far from everything, so all get the smallest one's size.
    size = min(map(len, whole))
    if size < max(map(len, whole)) / 2:
        warnings.append(
            f"{sweep}: every domain is measured on {size} texts, as its smallest split has no more."
        )
    vectors = {place: sample[:size] for place, sample in zip(texts, whole, strict=True)}
    pairs = []
    for sources, scores in matrix.scores.items():
        source = _pooled([vectors["train", name] for name in sources])
        for (split, domain), score in scores.items():
            similarity = {
                name: measure["value"] for name, measure in compare(source, vectors[split, domain], 0).items()
            }
            names = {"sweep": sweep, "source": "+".join(sources), "target": domain}
            pairs.append(Pair(**names, in_domain=domain in sources, score=score, similarity=similarity))  # type: ignore[typeddict-item]
    return pairs


def _pooled(samples: Sequence[Vectors]) -> Vectors:
    """Return a sample of several domains' vectors that is as large as one domain's."""
    return np.random.default_rng(0).permutation(np.concatenate(samples))[: max(map(len, samples))]


def _rankings(pairs: Sequence[Pair]) -> list[dict[str, Any]]:
    """Return the sources of each target, with the nearest first."""
    order = sorted(pairs, key=lambda pair: (pair["sweep"], pair["target"], pair["similarity"][RANKED_BY]))
    return [
        {
            "sweep": sweep,
            "target": target,
            "sources": [
                {"source": pair["source"], RANKED_BY: pair["similarity"][RANKED_BY], "score": pair["score"]}
                for pair in group
            ],
        }
        for (sweep, target), group in groupby(order, lambda pair: (pair["sweep"], pair["target"]))
    ]


def _log(result: dict[str, Any], images: Mapping[str, bytes], matrices: Mapping[str, Matrix]) -> None:
    metrics = {
        f"correlate/{scope}/{measure}/{name}": coefficients[name]
        for scope, pooled in (("all", result["pooled"]), ("out_of_domain", result["out_of_domain"]["pooled"]))
        for measure, coefficients in pooled.items()
        for name in COEFFICIENTS
        if coefficients[name] is not None
    }
    for measure, adjusted in result["out_of_domain"]["adjusted"].items():
        if adjusted["pearson"] is not None:
            metrics[f"correlate/adjusted/{measure}/pearson"] = adjusted["pearson"]
    files = {"correlations.json": json.dumps(redacted_analysis(result), indent=2).encode(), **images}
    for name, matrix in matrices.items():
        try:
            with asking_mlflow():
                tracked = matrix.tracked()
                tracked.add_metrics(metrics)
                tracked.add_files(files, "correlate")
        except ShiftsweepError as error:  # A shared server may let this user only read.
            result["warnings"].append(f"The results were not added to {name}. {error}")
