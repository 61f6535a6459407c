"""The `rank-sources` command, which orders a sweep file's sources by how like a target their text is."""

from typing import Any

from shiftsweep.analysis.embedding import Embedding
from shiftsweep.analysis.similarity.measures import RANKED_BY, SET_LEVEL, compare
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.names import domains_named
from shiftsweep.sweeps.commands.similarity import embed_all, require_sample_size
from shiftsweep.sweeps.data.corpus import Corpus, Part, sampled_texts
from shiftsweep.sweeps.data.preparing import prepare_corpus
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.result_types import RankSourcesResult
from shiftsweep.sweeps.tasks.registry import find_task

_RESAMPLES = 200
_TARGET_SPLITS = ("unlabelled", "test", "validation", "train")  # The first that the target has is read.
# The figures behind this advice are in docs/reference/studies.md.
_ADVICE = (
    "Train on all sources if you can. In our study that beat the nearest source alone by 2 points. If you "
    "must choose, the nearest did better than a random source, and than the best one on other targets."
)


def rank_sources(
    request: LaunchRequest, target: str, embedding: str | None, samples: int
) -> RankSourcesResult:
    require_sample_size(samples)
    warnings: list[str] = []
    with quietly():
        task_spec = find_task(request.spec.task, request.base)
        corpus = prepare_corpus(request.document, request.spec, request.base, task_spec, None)
        wanted = _target_part(corpus, target)
        sources = [part for part in corpus.parts if part.split == "train" and part.domain != wanted.domain]
        if len(sources) < 2:
            raise InputError(
                f"{request.file} needs two domains with a `train` split besides {wanted.domain}, and has "
                f"{len(sources)}. Add the candidates."
            )
        texts = [
            (part.name, sampled_texts(part.rows, task_spec.text_columns, samples))
            for part in (wanted, *sources)
        ]
        embed = Embedding(embedding)
        of_target, *of_sources = embed_all(embed, texts, warnings)
        # A small sample looks far from everything, so all sources get the smallest one's size.
        size = min(map(len, of_sources))
        ranked: list[dict[str, Any]] = []
        for part, vectors in zip(sources, of_sources, strict=True):
            measures = compare(vectors[:size], of_target, _RESAMPLES)
            similarity = {name: measures[name] for name in SET_LEVEL}
            ranked.append({"source": part.domain, "rows": len(part.rows), "similarity": similarity})
    ranked.sort(key=lambda entry: entry["similarity"][RANKED_BY]["value"])
    return {
        "target": wanted.domain,
        "split": wanted.split,
        "measure": RANKED_BY,
        "sources": ranked,
        "recommended": [part.domain for part in sources],
        "advice": _ADVICE,
        "texts": {"target": len(of_target), "source": size},
        "embedding": embed.name,
        "warnings": warnings,
    }


def _target_part(corpus: Corpus, name: str) -> Part:
    try:
        domain, *others = domains_named(name, corpus.domains)
    except InputError as error:
        raise InputError(f"--target {error}") from None
    if others:
        raise InputError(f"--target {name} stands for several domains. Name one, such as {domain}.")
    return next(part for split in _TARGET_SPLITS for part in corpus.parts_of(split, [domain]))
