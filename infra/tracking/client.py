"""MLflow's client as a shared server needs it, and what its errors mean."""

import re
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from shiftsweep.infra.errors import first_line
from shiftsweep.infra.passwords import without_secrets

_PAUSES_WHEN_THROTTLED = (2, 4, 8, 16)  # These are seconds.
_UNAUTHENTICATED, _FORBIDDEN, _TOO_MANY_REQUESTS = 401, 403, 429
_WORDS_OF_GATEWAYS = {
    _UNAUTHENTICATED: r"unauthori[sz]ed|authenticat|credentials|(invalid|expired).token|token.*expired",
    _FORBIDDEN: r"forbidden|access.denied",
}


class Client:
    """An `MlflowClient` whose calls wait and try again while the server says that they come too fast.

    MLflow itself obeys `Retry-After`, but we allow it only one retry, as its retries do not tell a busy
    server from a dead one.
    """

    def __init__(self, uri: str) -> None:
        from mlflow import MlflowClient

        # For Databricks, MLflow takes Unity Catalog, unless MLFLOW_REGISTRY_URI names another registry.
        self._client = MlflowClient(uri, registry_uri=None if uri.startswith("databricks") else uri)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            for pause in _PAUSES_WHEN_THROTTLED:
                try:
                    return method(*arguments, **keywords)
                except Exception as error:
                    if _status_of(error) != _TOO_MANY_REQUESTS:
                        raise
                time.sleep(pause)
            return method(*arguments, **keywords)

        return call


def find_experiment(client: Client, name: str) -> tuple[str, str | None]:
    """Return the name to use for an experiment, and its id if it exists.

    A deleted experiment keeps its name, and restoring it would bring back what someone has chosen to delete.
    So `name (2)` takes its place.
    """
    numbers, candidate = count(2), name
    while (stored := client.get_experiment_by_name(candidate)) and stored.lifecycle_stage != "active":
        candidate = f"{name} ({next(numbers)})"
    return candidate, stored.experiment_id if stored else None


def is_refusal(error: BaseException) -> bool:
    """Return whether the server has refused the user, which waiting will not change."""
    return _status_of(error) in (_UNAUTHENTICATED, _FORBIDDEN)


def cause_of(error: BaseException) -> str:
    """Return in a few words why a call to MLflow has failed."""
    status = _status_of(error)
    if status == _UNAUTHENTICATED:
        return (
            "the server refuses the login, which is wrong, missing or expired. Set MLFLOW_TRACKING_USERNAME "
            "and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
        )
    if status == _FORBIDDEN:
        return "the server does not allow this. Check your permissions, and the server's --allowed-hosts"
    if status == _TOO_MANY_REQUESTS:
        return "the server keeps answering that it gets too many requests"
    if isinstance(error, ModuleNotFoundError):
        return f"its artifact store needs the package {error.name}. Install that"
    if "NewConnectionError" in str(error) or "NameResolutionError" in str(error):
        return "the server cannot be reached. Check `tracking`"
    return without_secrets(first_line(error))


def _status_of(error: BaseException) -> int | None:
    if "too many 429 error responses" in str(error):  # MLflow keeps only the text of urllib3's error.
        return _TOO_MANY_REQUESTS
    # Of a reply in JSON, MLflow keeps only the body, and a gateway's body has no code of MLflow's.
    if isinstance(body := getattr(error, "json", None), dict) and "error_code" not in body:
        for status, words in _WORDS_OF_GATEWAYS.items():
            if re.search(words, str(body), re.IGNORECASE):
                return status
    if hasattr(error, "get_http_status_code"):
        return int(error.get_http_status_code())
    # An upload of artifacts raises the error of `requests` itself.
    return getattr(getattr(error, "response", None), "status_code", None)
