"""The functions that turn a finished sweep into a verdict, a report and a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import result_types
from shiftsweep.sweeps.api.arguments import AnyPath, checked, folder_of, optional_path

if TYPE_CHECKING:
    pass


@checked
def confirm(
    dir: AnyPath,
    *,
    top: int | None = None,
    by: str | None = None,
    trials: Sequence[int] = (),
    against: int | None = None,
    seeds: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> result_types.ConfirmResult:
    """Retrain finalists and a baseline on fresh seeds, and return the verdicts.

    `dir`, `retry_failed`, `address`, `executor` and `quiet` are as for `resume`.

    Args:
        top: Take this many of the best trials as finalists.
        by: Take the best trial for each value of this hyperparameter. The default is `method`.
        trials: Take these trials.
        against: The baseline's trial. The default is the best trial of plain training.
        seeds: The number of fresh seeds for each recipe. The default is 5.

    Example:
        >>> shiftsweep.confirm("runs/reviews", seeds=10)["comparisons"][0]["verdict"]
    """
    from shiftsweep.sweeps.commands.confirm.command import launch_confirmation
    from shiftsweep.sweeps.commands.confirm.options import ConfirmOptions
    from shiftsweep.sweeps.formatting.notebook import shown_verdicts
    from shiftsweep.sweeps.planning.request import from_folder

    choices = ConfirmOptions(top, by, tuple(trials), against, seeds)
    request = from_folder(folder_of(dir), None, retry_failed, address)
    return shown_verdicts(launch_confirmation(request, choices, quiet, executor))


@checked
def report(dir: AnyPath, *, out: AnyPath | None = None) -> result_types.ReportResult:
    """Write the HTML report of the sweep in `dir` to `out`, which is `<dir>/report.html` by default.

    Example:
        >>> print(*shiftsweep.report("runs/reviews")["answer"])
    """
    from shiftsweep.sweeps.reporting.report import report_sweep

    return report_sweep(folder_of(dir), optional_path(out))


@checked
def soup(dir: AnyPath) -> result_types.SoupResult:
    """Average the weights that the trials in `dir` have kept, as far as that helps on validation data.

    Example:
        >>> shiftsweep.soup("runs/reviews")["trials"]
    """
    from shiftsweep.sweeps.commands.soup import make_soup

    return make_soup(folder_of(dir))


@checked
def export(
    dir: AnyPath,
    out: AnyPath,
    *,
    trial: int | None = None,
    soup: bool = False,
    refit: bool = False,
    adapter: bool = False,
    register: str | None = None,
    quiet: bool = False,
) -> result_types.ExportResult:
    """Write a model, with its tokeniser and a model card, to a folder that Transformers loads.

    Args:
        dir: The sweep's folder.
        out: A new or empty folder.
        trial: The trial whose model to write. The default is the best.
        soup: Whether to write the model that `soup` has made.
        refit: Whether to train the trial's recipe again, on its training and validation rows.
        adapter: Whether to write a LoRA trial's adapter in PEFT's format, in place of the merged model.
        register: A name under which to put the model in MLflow's model registry too.
        quiet: Whether to print no progress while refitting.

    Example:
        >>> shiftsweep.export("runs/reviews", "model")["trial"]
    """
    from shiftsweep.sweeps.exporting.export import ExportOptions, export_model

    options = ExportOptions(trial, soup, refit, adapter, register)
    return export_model(folder_of(dir), user_path(out), options, quiet)
