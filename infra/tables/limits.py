"""Sizes far above real use, beyond which a file is taken to be damaged."""

from shiftsweep.infra.errors import InputError

CELL_CHARACTERS = 10_000_000
JSON_DEPTH = 100
UNPACKED_BYTES = 2**30
HEADER_SEARCH_ROWS = 100


def check_unpacked_size(source: str, size: int) -> None:
    if size > UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to more than {UNPACKED_BYTES // 2**20:,} MiB, the limit for one compressed "
            "file. Split it into shards and name their folder."
        )
