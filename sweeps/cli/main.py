"""The entry point of the command line. It turns errors and signals into messages and exit statuses."""

import atexit
import errno
import gc
import os
import shlex
import signal
import sys
from contextlib import suppress

from shiftsweep.infra.environment import limit_spinning
from shiftsweep.infra.errors import InputError, ShiftsweepError, reporting_full_disk
from shiftsweep.infra.interrupts import Interrupted, Interrupts
from shiftsweep.infra.passwords import without_passwords

_LAUNCHING = ("demo", "run", "resume", "confirm")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # The collector would spend seconds on the objects of torch and transformers, on import and at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    limit_spinning()
    try:
        with Interrupts(), reporting_full_disk():
            from shiftsweep.sweeps.cli.commands import run_command

            run_command()
    except Interrupted as interruption:
        _exit(128 + interruption.signal_number, _how_to_continue(interruption))
    except ShiftsweepError as error:
        _exit(2 if isinstance(error, InputError) else 1, f"Error: {error}")
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        _exit(1, f"Error: {error}. Put that right, and run the same command again.")
    finally:
        _flush_output()


def _how_to_continue(interruption: Interrupted) -> str:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] not in _LAUNCHING:
        return "Stopped."
    if interruption.folder and arguments[0] != "confirm":
        pairs = zip(["", *arguments], arguments, strict=False)
        flags = ("--address", "--executor")
        kept = [word for before, word in pairs if word.startswith(flags) or before in flags]
        arguments = ["resume", str(interruption.folder), *kept]
    return f"Interrupted. To resume: {shlex.join(['shiftsweep', *arguments])}"


def _exit(status: int, message: str) -> None:
    with suppress(BrokenPipeError):
        print(without_passwords(message), file=sys.stderr)
    sys.exit(status)


def _flush_output() -> None:
    """Drop what a reader such as `head` no longer takes. Python would otherwise exit with status 120."""
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
