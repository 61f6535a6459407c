"""A trial's fits: the sources and mixture of each, and the validation splits that score it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Space, nest
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.trainables.config import TARGETS, Fit
from shiftsweep.trainables.settings import SHARE_ROUNDING

SelectOn = str | list[str]
Mixture = str | Mapping[str, float] | None


def fits_for(
    params: Mapping[str, Any],
    select_on: SelectOn,
    corpus: Corpus,
    unlabelled: Sequence[str] = (),
    common: Sequence[str] = (),
    testable: Collection[str] = (),
) -> list[Fit]:
    """Return a trial's fits. If trials differ in their sources, the domains in `common` score them all.

    For each source in `testable`, a fit leaves that source out and is tested on it.
    """
    sources = sources_of(params["sources"], corpus)
    shares = _shares(nest(params).get("mixture"), sources, corpus)
    selected = _expanded(select_on, "validation", corpus) if isinstance(select_on, list) else []

    def fit(trained: Sequence[str], scored: Sequence[str]) -> Fit:
        weights = tuple(shares[source] for source in trained) if shares else ()
        left_out = set(sources) - set(trained)
        targets = tuple(name for name in unlabelled_targets(sources, corpus) if name not in left_out)
        if TARGETS in unlabelled:
            require_targets(targets, corpus)
        named = _expanded([name for name in unlabelled if name != TARGETS], "unlabelled", corpus)
        seen = [*(targets if TARGETS in unlabelled else ()), *named]
        return Fit(
            sources=tuple(trained),
            shares=weights if any(weights) else None,
            scored_on=tuple(scored),
            unlabelled=tuple(name for name in dict.fromkeys(seen) if name not in left_out),
            stopped_on=tuple(
                [name for name in selected if name not in left_out] or _validated(trained, corpus)
            ),
            tested_on=tuple(name for name in left_out if name in testable),
            targets=targets,
        )

    # A model that is evaluated as it is may have no sources.
    scored = selected or list(common) or _validated(sources, corpus) or list(corpus.sizes("validation"))
    scored_when_left_out = set(scored) & set(sources) if select_on == "leave_one_out" else set()
    fits = []
    for left_out in sources:
        if left_out in scored_when_left_out or left_out in testable:
            others = [source for source in sources if source != left_out]
            fits.append(fit(others, [left_out] if left_out in scored_when_left_out else []))
    return [*fits, fit(sources, [domain for domain in scored if domain not in scored_when_left_out])]


def unlabelled_targets(sources: Collection[str], corpus: Corpus) -> list[str]:
    """Return the domains with unlabelled text that are no sources, or failing that the sources with it."""
    with_text = list(corpus.sizes("unlabelled"))
    return [domain for domain in with_text if domain not in sources] or with_text


def require_targets(targets: Sequence[str], corpus: Corpus, other_fix: str = "") -> None:
    if not targets and (with_text := corpus.sizes("unlabelled")):
        raise InputError(
            f"the fit that leaves out {listed(with_text)} has no unlabelled text to adapt to. "
            f"Use another `select_on`{other_fix}."
        )
    if not targets:
        raise InputError(
            "there is no unlabelled text to adapt to. Give the target domain an `unlabelled` split, "
            f"as in `hotels: {{unlabelled: hotels.csv}}`{other_fix}."
        )


def common_validation(space: Space, select_on: SelectOn, corpus: Corpus) -> list[str]:
    """Return the domains that rank all trials if `sources` is searched, or else none.

    Scored on its own sources, the trial with the easiest ones would win.
    """
    source_sets = {frozenset(sources_of(names, corpus)) for names in space.candidates("sources")}
    if isinstance(select_on, list) or len(source_sets) < 2:
        return []
    return _validated([part.domain for part in possible_sources(space, corpus)], corpus)


def with_seeds(fits: Sequence[Fit], seeds: int) -> list[Fit]:
    """Repeat the scored fits for further seeds. The trial's own seed comes last, and gives the weights."""
    repeats = (replace(fit, repeat=repeat) for repeat in range(1, seeds) for fit in fits if fit.scored_on)
    return [*repeats, *fits]


def check_fits(document: Document, space: Space, select_on: SelectOn, corpus: Corpus) -> None:
    """Raise an `InputError` if any trial of a space without groups would have an impossible fit."""
    with document.blaming("params", "sources"):
        source_lists = [sources_of(names, corpus) for names in space.candidates("sources")]
        if max(space.candidates("epochs")) > 0 and not all(source_lists):
            raise InputError("there is nothing to train on. Give a domain a train split, or set `epochs: 0`.")
    with document.blaming("params", "mixture"):
        for mixture in _extreme_mixtures(space):
            _check_mixture(mixture, source_lists, corpus)
    with document.blaming("search", "select_on"):
        if select_on == "leave_one_out" and min(map(len, source_lists)) < 2:
            raise InputError("leave_one_out needs at least two sources. Add one, or use `sources`.")
        if select_on == "leave_one_out" and not all(_validated(names, corpus) for names in source_lists):
            raise InputError("leave_one_out needs a source with a validation split. Give one of them that.")
        if isinstance(select_on, list):
            _expanded(select_on, "validation", corpus)


def selection_notices(space: Space, select_on: SelectOn, corpus: Corpus) -> list[str]:
    """Return the notices about model selection that every result carries."""
    source_lists = [sources_of(names, corpus) for names in space.candidates("sources")]
    chosen = _expanded(select_on, "validation", corpus) if isinstance(select_on, list) else []
    notices = []
    if targets := [name for name in chosen if any(name not in sources for sources in source_lists)]:
        notices.append(
            f"The target {listed(targets)} was used for selection, so it does not count as unseen."
        )
    if select_on == "unlabelled":
        read = unlabelled_targets([part.domain for part in possible_sources(space, corpus)], corpus)
        notices.append(f"Trials are ranked by their predictions on the unlabelled text of {listed(read)}.")
    if common := common_validation(space, select_on, corpus):
        notices.append(
            f"Trials differ in their sources, so all are ranked on the validation data of {listed(common)}."
        )
    if not corpus.sizes("validation"):
        notices.append("No domain has a validation split, so there is no objective to rank trials by.")
    return notices


def without_lone_mixtures(space: Space, corpus: Corpus) -> Space:
    """Mark `mixture` as unused in the trials that have only one source."""
    lone = [names for names in space.candidates("sources") if len(sources_of(names, corpus)) == 1]
    rules = {name: {"sources": lone} for name in space.dimensions if name.partition(".")[0] == "mixture"}
    return replace(space, unused_when={**space.unused_when, **rules})


def possible_sources(space: Space, corpus: Corpus) -> list[Part]:
    """Return the train splits that any trial can draw from."""
    names = {name for listing in space.candidates("sources") for name in sources_of(listing, corpus)}
    return corpus.parts_of("train", names)


def sources_of(names: Sequence[str] | None, corpus: Corpus) -> list[str]:
    return list(corpus.sizes("train")) if names is None else _expanded(names, "train", corpus)


def _validated(domains: Sequence[str], corpus: Corpus) -> list[str]:
    with_validation = corpus.sizes("validation")
    return [domain for domain in domains if domain in with_validation]


def _expanded(names: Sequence[str], split: str, corpus: Corpus) -> list[str]:
    return list(dict.fromkeys(domain for name in names for domain in corpus.domains_named(name, split)))


def _shares(mixture: Mixture, sources: Sequence[str], corpus: Corpus) -> dict[str, float] | None:
    if not mixture:
        return None
    if isinstance(mixture, str):
        return dict.fromkeys(sources, 1 / len(sources)) if sources else None
    sizes = corpus.sizes("train")

    def by_size(share: float, domains: Sequence[str]) -> dict[str, float]:
        total = sum(sizes[domain] for domain in domains)
        return {domain: share * sizes[domain] / total for domain in domains}

    shares: dict[str, float] = {}
    for name, share in mixture.items():
        shares |= by_size(share, [d for d in corpus.domains_named(name, "train") if d in sources])
    return shares | by_size(max(1 - sum(shares.values()), 0), [s for s in sources if s not in shares])


def _extreme_mixtures(space: Space) -> list[Mixture]:
    if "mixture" in space.dimensions:
        return space.candidates("mixture")
    names = [name for name in space.dimensions if name.startswith("mixture.")]
    return [
        {name.removeprefix("mixture."): end(space.candidates(name)) for name in names} for end in (min, max)
    ]


def _check_mixture(mixture: Mixture, source_lists: Sequence[Sequence[str]], corpus: Corpus) -> None:
    if not isinstance(mixture, Mapping) or not mixture:
        return
    ever_sources = {source for sources in source_lists for source in sources}
    members = {name: set(corpus.domains_named(name, "train")) & ever_sources for name in mixture}
    for name, other in product(mixture, repeat=2):
        if not members[name]:
            raise InputError(f"{name} is not among the sources. Add it to `sources`, or remove its share.")
        if name != other and members[name] & members[other]:
            raise InputError(f"{name} and {other} give a share to the same domain. Remove one.")
    total = sum(mixture.values())
    if total > 1 + SHARE_ROUNDING:
        raise InputError(f"the shares can add up to {total:g}, which is more than 1. Lower them.")
    if total < 1 - SHARE_ROUNDING and set().union(*members.values()) == ever_sources:
        raise InputError(
            f"every source has a share, but they can add up to {total:g}, not 1. "
            "Leave one out to give it the rest."
        )
