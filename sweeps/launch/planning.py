"""A request's plan, held against what its folder already has."""

import inspect
import sys
from dataclasses import replace
from pathlib import Path

from shiftsweep import analysis, trainables
from shiftsweep.infra.files import user_path
from shiftsweep.infra.versions import current_versions
from shiftsweep.sweeps.data.augmenting import try_out
from shiftsweep.sweeps.file.spec import Spec
from shiftsweep.sweeps.folder.changes import refuse_changes
from shiftsweep.sweeps.folder.manifest import Manifest, read_manifest
from shiftsweep.sweeps.folder.own_files import model_copy
from shiftsweep.sweeps.folder.snapshot import load_snapshot, originals_exist
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.plan import Plan, make_plan
from shiftsweep.sweeps.rehearsal import rehearse
from shiftsweep.sweeps.search.distributions import Choice
from shiftsweep.sweeps.selection import possible_sources
from shiftsweep.trainables.methods import METHODS, find_method


def plan_for(request: Request, stored: Manifest | None) -> Plan:
    return tokenised(untokenised_plan(request, stored))


def untokenised_plan(request: Request, stored: Manifest | None) -> Plan:
    document, spec, base = request.document, request.spec, request.base
    if any(root != base and root.is_dir() for root in request.module_roots):
        sys.path += map(str, request.module_roots)
    packed = read_manifest(request.packed) if request.packed else None
    copies, described = request.packed or request.folder, packed or stored
    revisions = {name: m.revision for each in (packed, stored) if each for name, m in each.models.items()}
    corpus, stand_ins = None, {}
    if described and (packed or request.from_folder):
        corpus = load_snapshot(copies, described) if packed or not originals_exist(spec, base) else None
        stand_ins = {
            name: copies / model_copy(model.fingerprint)
            for name, model in described.models.items()
            if not model.revision and (packed or not (base / user_path(name)).is_dir())
        }
    present = {name: folder for name, folder in stand_ins.items() if folder.is_dir()}
    plan = make_plan(document, spec, base, revisions, corpus, present)
    if stored:
        plan = _with_stored_defaults(plan, spec, stored)
        refuse_changes(document, plan, base, request.folder, stored)
    adaptations = rehearse(document, plan)
    kinds = plan.space.candidates("augment.kind") if plan.space.is_used("augment.kind") else []
    with document.blaming("params", "augment"):
        edits = try_out(possible_sources(plan.space, plan.corpus), plan.task, kinds)
    return replace(plan, notices=[*plan.notices, *adaptations, *edits])


def tokenised(plan: Plan) -> Plan:
    """So that what a model cannot take is found before any trial starts."""
    max_length = max(plan.space.candidates("max_length"))
    notices = [
        f"{split}/{domain} {notice}"
        for model in plan.models
        for split, by_domain in plan.splits({"model": model, "max_length": max_length}).items()
        for domain, examples in by_domain.items()
        for notice in examples.notices
    ]
    return replace(plan, notices=[*plan.notices, *dict.fromkeys(notices)])


def _with_stored_defaults(plan: Plan, given: Spec, stored: Manifest) -> Plan:
    """A default that follows from other keys stays as it began, when those keys change as they may."""
    search, dimensions = plan.spec.search, dict(plan.space.dimensions)
    if given.search.pruner is None:
        search = search.model_copy(update={"pruner": stored.sweep["search"]["pruner"]})
    sources = stored.sweep["params"]["sources"]
    if "sources" not in given.params and sorted(sources) == sorted(plan.space.candidates("sources")[0]):
        dimensions["sources"] = Choice([sources])
    spec = plan.spec.model_copy(update={"search": search})
    return replace(plan, spec=spec, space=replace(plan.space, dimensions=dimensions))


def versions_for(plan: Plan) -> dict[str, str]:
    """`code` covers what a trial runs: the loop, tasks, metrics and the user's own methods."""
    folders = [Path(package.__path__[0]) for package in (trainables, analysis)]
    own_methods = [
        Path(inspect.getfile(find_method(name))) for name in plan.space.blocks if name not in METHODS
    ]
    return current_versions(
        [*(file for folder in folders for file in sorted(folder.rglob("*.py"))), *own_methods]
    )
