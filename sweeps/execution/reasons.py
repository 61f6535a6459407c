"""An error that a trial has raised, as the one line that says why it failed."""

from shiftsweep.infra.errors import first_line

MEMORY_FIX = "Try a smaller batch_size or max_length, or fewer trials in parallel."


def reason_for(error: BaseException) -> str:
    line = first_line(error)
    if isinstance(error, MemoryError) or "out of memory" in line or "allocate memory" in line:
        return f"Out of memory. {MEMORY_FIX} {line}"  # the advice first, as torch's line is long
    return line
