"""The entry point of planning. It makes a request's plan, and checks it against what the folder holds."""

import inspect
import re
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from shiftsweep import analysis, trainables
from shiftsweep.infra.fingerprints import current_versions
from shiftsweep.infra.notebook import in_notebook
from shiftsweep.sweeps.config.dictionaries import not_importable
from shiftsweep.sweeps.config.distributions import Choice
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import validate
from shiftsweep.sweeps.data.augmenting import try_out
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.planning.changes import changed_versions, refuse_changes
from shiftsweep.sweeps.planning.data_changes import changed_inputs
from shiftsweep.sweeps.planning.dry_run import dry_run, locating_plugin_errors
from shiftsweep.sweeps.planning.fits import possible_sources
from shiftsweep.sweeps.planning.plan import Plan, make_plan
from shiftsweep.sweeps.planning.recording import model_copies
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.planning.warm_start import earlier_ledger, warm_points
from shiftsweep.sweeps.store.manifest import Manifest, read_manifest, stored_document
from shiftsweep.sweeps.store.snapshot import has_snapshot, load_added_tests, load_snapshot, originals_exist
from shiftsweep.sweeps.tasks.registry import find_task, task_digest


def plan_sweep(request: LaunchRequest, stored: Manifest | None) -> Plan:
    return tokenise_plan(draft_plan(request, stored))


def draft_plan(request: LaunchRequest, stored: Manifest | None) -> Plan:
    """Return the checked plan, before its data is tokenised."""
    document, spec, base = request.document, request.spec, request.base
    _prepare_imports(request)
    if (spec.tracking or "").startswith("databricks") and not (spec.experiment or "").startswith("/"):
        problem = (
            f"is Databricks, whose experiments are paths. Add one, as in `experiment: /Shared/{spec.name}`."
        )
        raise document.error(("tracking",), problem)
    packed = read_manifest(request.packed) if request.packed else None
    known = [manifest for manifest in (packed, stored) if manifest]
    revisions = {name: model.revision for manifest in known for name, model in manifest.models.items()}
    corpus, edited = _stored_corpus(request, packed, stored)
    added = load_added_tests(request.folder, stored) if stored else None
    with locating_plugin_errors(spec):
        copies = _model_copies(request, packed, stored)
        plan = make_plan(document, spec, base, revisions, corpus, copies, added)
    with document.blaming("search", "warm_start"):
        plan = _with_warm_start(plan, base, known)
    if stored:
        plan = _with_stored_defaults(plan, spec, stored)
        refuse_changes(document, plan, base, request.folder, stored, edited)
    with locating_plugin_errors(spec):
        adaptations = dry_run(document, plan)
    kinds = plan.space.candidates("augment.kind") if plan.space.is_used("augment.kind") else []
    with document.blaming("params", "augment"):
        edits = try_out(possible_sources(plan.space, plan.corpus), plan.task, kinds)
    of_added = [notice for test in stored.added_tests.values() for notice in test.notices] if stored else []
    return replace(plan, notices=[*plan.notices, *adaptations, *edits, *of_added])


def plan_as_stored(request: LaunchRequest, stored: Manifest) -> Plan:
    """Return the plan of a folder's own settings and rows, even if its files or plug-ins have been edited."""
    _prepare_imports(request)
    revisions = {name: model.revision for name, model in stored.models.items()}
    corpus, copies = load_snapshot(request.folder, stored), _model_copies(request, None, stored)
    plan = make_plan(request.document, request.spec, request.base, revisions, corpus, copies)
    notices = changed_versions(stored, plan_versions(plan))
    for name, model in plan.models.items():
        if name in stored.models and stored.models[name].fingerprint != model.fingerprint:
            notices.append(f"The model {name} has other files than the sweep was trained with.")
    return replace(plan, notices=notices)


def _prepare_imports(request: LaunchRequest) -> None:
    if _needs_copied_modules(request):
        sys.path += map(str, request.module_roots)
    if hasattr(sys.modules["__main__"], "__file__") and not in_notebook():
        return
    for key in ("task", "metrics", "params", "search"):
        if named := re.search(r'"__main__:(\w+)"', request.spec.model_dump_json(include={key})):
            raise request.document.error((key,), f"has {named[0]}, {not_importable(named[1])}")


def _needs_copied_modules(request: LaunchRequest) -> bool:
    """Return whether plug-ins come from a folder's copies, which must not hide the user's own files."""
    copies = request.module_roots[-1]
    if copies == request.base or not copies.is_dir():
        return False
    names = {path.name for path in copies.iterdir()} - {"__pycache__"}
    return bool(request.packed) or not all((request.base / name).exists() for name in names)


def _stored_corpus(
    request: LaunchRequest, packed: Manifest | None, stored: Manifest | None
) -> tuple[Corpus | None, list[tuple[str, str]]]:
    """Return the folder's rows if they stand in for the user's files, or else the splits that were edited."""
    if packed and request.packed:
        return load_snapshot(request.packed, packed), []
    if not stored:
        return None, []
    if request.from_folder and not originals_exist(request.spec, request.base):
        return load_snapshot(request.folder, stored), []
    if not has_snapshot(request.folder, stored):
        return None, []
    task = request.spec.task
    if stored.task_digest and stored.task_digest != task_digest(task, find_task(task, request.base)):
        return None, []  # An edited task may read the files differently.
    corpus, before = load_snapshot(request.folder, stored), validate(stored_document(request.folder, stored))
    edited = changed_inputs(request.document, request.spec, request.base, before, corpus)
    return None if edited else corpus, edited


def _model_copies(
    request: LaunchRequest, packed: Manifest | None, stored: Manifest | None
) -> dict[str, Path]:
    """Return the copies of local models that are used in place of the user's folders."""
    if packed and request.packed:
        return model_copies(request.packed, packed, None)
    if stored and request.from_folder:
        return model_copies(request.folder, stored, request.base)
    return {}


def _with_warm_start(plan: Plan, base: Path, known: list[Manifest]) -> Plan:
    if not (written := plan.spec.search.warm_start):
        return plan
    kept = [manifest.warm_points for manifest in known if manifest.config.search.warm_start == written]
    points = kept[0] if kept and kept[0] else warm_points(earlier_ledger(written, base), plan.space)
    notice = f"The search starts from the best settings of {written}, none of whose scores count here."
    return replace(plan, warm_points=points, notices=[*plan.notices, notice])


def tokenise_plan(plan: Plan) -> Plan:
    """Tokenise the data for every model and length, so that what a model cannot take is found early."""
    notices: list[str] = []
    for group in plan.space.plain:
        for model, max_length in product(group.candidates("model"), group.candidates("max_length")):
            prefix = f"{model}: " if "model" in plan.space.searched else ""
            for split, by_domain in plan.splits({"model": model, "max_length": max_length}).items():
                for domain, examples in by_domain.items():
                    notices += (f"{prefix}{split}/{domain} {notice}" for notice in examples.notices)
    return replace(plan, notices=[*plan.notices, *dict.fromkeys(notices)])


def _with_stored_defaults(plan: Plan, given: Spec, stored: Manifest) -> Plan:
    """Keep the defaults that the sweep began with, even if the keys that they follow have changed."""
    search, space = plan.spec.search, plan.space
    if given.search.pruner is None:
        search = search.model_copy(update={"pruner": stored.config.search.pruner})
    sources = stored.config.params.get("sources", [])
    if "sources" not in given.params and list(map(sorted, space.candidates("sources"))) == [sorted(sources)]:
        in_order = {"sources": Choice([sources])}
        space = Space.of(
            [replace(group, dimensions={**group.dimensions, **in_order}) for group in space.plain]
        )
    return replace(plan, spec=plan.spec.model_copy(update={"search": search}), space=space)


def plan_versions(plan: Plan) -> dict[str, str]:
    """Return the versions of the libraries, and a fingerprint of the code that a trial runs."""
    folders = [Path(package.__path__[0]) for package in (trainables, analysis)]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return current_versions([*files, *(Path(inspect.getfile(plugin)) for plugin in plan.plugins)])
