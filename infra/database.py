"""Connections to a ledger in a database, and a PostgreSQL lock that holds across machines."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError, Unreachable, causes_of, first_line
from shiftsweep.infra.lock import TIMEOUT_SECONDS, already_running
from shiftsweep.infra.passwords import for_sqlalchemy

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Each end drops a silent peer after half a minute, which frees the lock of a lost machine.
_KEEPALIVES = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
# Only some versions of PostgreSQL have the second of these settings.
_NO_TIMEOUTS = (
    "SELECT set_config(name, '0', true) FROM pg_settings"
    " WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)
_SECONDS_BETWEEN_CHECKS = 1.0
SQLITE = "sqlite:///"
# Ctrl-C cannot interrupt the wait for another program's transaction, so a longer wait counts as an outage.
SQLITE_PATIENCE_SECONDS = 15.0


class Locked(Unreachable):
    """Another program holds a transaction on an SQLite ledger."""

    def __init__(self, url: str) -> None:
        super().__init__(f"The ledger {url} is locked by another program.")
        self._url = url

    def reach(self) -> None:
        """Raise `Locked` unless the database can be written now."""
        from sqlalchemy import make_url

        file = str(make_url(self._url).database)
        with noticing_locks(self._url), closing(sqlite3.connect(file, timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")


@contextmanager
def noticing_locks(ledger: object) -> Iterator[None]:
    """Raise `Locked` in place of the errors with which SQLAlchemy and Optuna report a busy SQLite file."""
    try:
        yield
    except Exception as error:
        codes = [getattr(cause, "sqlite_errorcode", None) for cause in causes_of(error)]
        if str(ledger).startswith(SQLITE) and sqlite3.SQLITE_BUSY in codes:
            raise Locked(str(ledger)) from error
        raise


def is_postgresql(url: object) -> bool:
    return str(url).startswith("postgresql")


def engine_options(url: str) -> dict[str, Any]:
    if url.startswith(SQLITE):
        return {"connect_args": {"timeout": SQLITE_PATIENCE_SECONDS}}
    if not is_postgresql(url):
        return {}
    options: dict[str, int | None] = {**_KEEPALIVES, "connect_timeout": 10, "tcp_user_timeout": 30_000}
    if url.startswith(("postgresql:", "postgresql+psycopg:")):
        options["prepare_threshold"] = None  # A pooler may run the next statement on another connection.
    return {"pool_pre_ping": True, "connect_args": options}


class DatabaseLock:
    """A PostgreSQL advisory lock, which lasts as long as its connection.

    It belongs to a transaction that stays open. A pooler such as PgBouncer shares sessions between clients,
    so a session's lock would admit a second driver, and outlive the first.
    """

    def __init__(self, url: str, name: str) -> None:
        self._url, self._name = url, name
        self._key = int(fingerprints.of_value(name)[:15], 16)
        self._last_check = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._connect() as self._connection:
            for setting, value in _KEEPALIVES.items():
                self._connection.exec_driver_sql(f"SET LOCAL tcp_{setting} = {value}")
            self._connection.exec_driver_sql(_NO_TIMEOUTS)
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not self._try_lock(self._connection, "pg_try_advisory_xact_lock"):
                if time.monotonic() > deadline:
                    raise already_running(self._name)
                time.sleep(0.1)
            yield

    def check(self) -> None:
        """Raise an error if the lock was lost with its connection, as after a restart of the server."""
        if time.monotonic() - self._last_check > _SECONDS_BETWEEN_CHECKS:
            self._connection.exec_driver_sql("SELECT 1")
            self._last_check = time.monotonic()

    def is_held(self) -> bool:
        with self._connect() as connection:
            return not self._try_lock(connection, "pg_try_advisory_xact_lock_shared")

    def _try_lock(self, connection: "Connection", function: str) -> bool:
        return bool(connection.exec_driver_sql(f"SELECT {function}({self._key})").scalar())

    @contextmanager
    def _connect(self) -> Iterator["Connection"]:
        import sqlalchemy
        from optuna.exceptions import StorageInternalError

        try:
            options = engine_options(self._url) | {"poolclass": sqlalchemy.NullPool}
            url = for_sqlalchemy(self._url)
            engine = sqlalchemy.create_engine(url, isolation_level="READ COMMITTED", **options)
        except (ImportError, ValueError, sqlalchemy.exc.ArgumentError) as error:
            raise InputError(
                f"The ledger {self._url} does not open ({first_line(error)}). Check `ledger`, and install "
                "its driver: pip install 'shiftsweep[cluster]'"
            ) from error
        try:
            with engine.connect() as connection:
                yield connection
        # This also catches the errors of the ledger's own calls, which all happen while the lock is held.
        except (sqlalchemy.exc.OperationalError, StorageInternalError) as error:
            raise Unreachable(f"The ledger {self._url} is out of reach ({first_line(error)}).") from error
