"""The functions that set recipes and sweeps side by side."""

from collections.abc import Sequence

from shiftsweep.sweeps import result_types
from shiftsweep.sweeps.api.arguments import AnyPath, checked, folder_of


@checked
def table(
    dir: AnyPath,
    *,
    by: str | Sequence[str] = (),
    format: str = "markdown",
    metric: str | None = None,
    split: str | None = None,
    top: int | None = None,
) -> result_types.TableResult:
    """Tabulate recipes against domains, as mean and standard deviation over seeds.

    A recipe's fresh seeds from `confirm` are used if it has any, and otherwise its runs in the search.

    Args:
        dir: The sweep's folder, or its place in a storage.
        by: A setting, or several. The table then has the best recipe for each of their values.
        format: `markdown`, `csv` or `latex`, for the result's `text`.
        metric: The score, such as `recall.spam`. The default is the objective.
        split: `test`, `validation` or `held_out`. The default is `test` if the sweep has that.
        top: The number of recipes. The default is the 20 best, and every confirmed one.

    Example:
        >>> print(shiftsweep.table("runs/reviews", by="method", format="latex")["text"])
    """
    from shiftsweep.sweeps.commands.table.command import tabulate_sweep

    keys = [by] if isinstance(by, str) else by
    return tabulate_sweep(folder_of(dir), keys, format.lower(), metric, split and split.lower(), top)


@checked
def compare(*sweeps: AnyPath, metric: str | None = None) -> result_types.CompareResult:
    """Compare each sweep's best recipe with the first's, on the test rows that all of them share.

    Args:
        sweeps: Two or more sweeps' folders, or their places in a storage.
        metric: The score. The default is the first sweep's objective.

    Example:
        >>> shiftsweep.compare("runs/bert", "runs/roberta")["comparisons"][0]["verdict"]
    """
    from shiftsweep.sweeps.commands.compare.command import compare_sweeps

    return compare_sweeps([folder_of(sweep) for sweep in sweeps], metric)
