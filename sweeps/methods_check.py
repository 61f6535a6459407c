"""Setting each method up before any trial does, so that what it refuses is an error in the sweep file."""

from collections.abc import Iterator
from itertools import islice, product

import torch

from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.file.document import Document
from shiftsweep.sweeps.plan import Plan
from shiftsweep.sweeps.search.space import Params, Space
from shiftsweep.trainables.methods.base import Context

_MOST_COMBINATIONS = 500
_SOME_WIDTH, _SOME_STEPS = 8, 100


def check_methods(document: Document, plan: Plan) -> None:
    sizes = plan.corpus.sizes("train")
    for method, block in plan.space.blocks.items():
        for params in islice(_corners(plan.space, method, block), _MOST_COMBINATIONS):
            with document.blaming("params", block if block in plan.spec.params else "method"):
                job = plan.job(0, params, Storage(""))
                for fit in job.fits:
                    source_sizes = tuple(sizes[source] for source in fit.sources)
                    context = Context(
                        fit.sources,
                        source_sizes,
                        fit.unlabelled,
                        plan.corpus.domains,
                        _SOME_WIDTH,
                        _SOME_STEPS,
                        0,
                    )
                    with torch.random.fork_rng(devices=[]):
                        job.method(job.method_settings, context)


def _corners(space: Space, method: str, block: str) -> Iterator[Params]:
    """Each choice or end of a range by itself first, then their combinations."""
    first = space.sample(lambda name, found: method if name == "method" else found.extremes[0])
    names = [name for name in space.searched if name == "sources" or name.startswith(f"{block}.")]
    yield from (first | {name: value} for name in names for value in space.candidates(name))
    for values in product(*map(space.candidates, names)):
        yield first | dict(zip(names, values, strict=True))
