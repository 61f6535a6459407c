"""MLflow's web application behind a token, since every user of a machine can reach its loopback.

The first request brings the token in its URL, and gets a cookie that admits the later ones.
"""

import json
import os
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from shiftsweep.infra.tracking.server import BROWSER_STATE, STORE, TOKEN

# The page has the same address as MLflow's, so it drops the token and keeps the part after the #.
_ENTRANCE = """<!doctype html>
<title>MLflow</title>
<script>
for (const [key, value] of Object.entries(%s)) localStorage.setItem(key, value);
location.replace("/" + location.hash);
</script>
"""


class Gate:
    def __init__(self, app: ASGIApp, token: str, browser_state: str) -> None:
        self._app, self._token = app, token
        self._entrance = _ENTRANCE % json.dumps(json.loads(browser_state)).replace("<", "\\u003c")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        await (response or self._app)(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return the gate's response, or None for a request that MLflow may answer."""
        # A browser sends a host's cookies to all its ports, so each server's cookie has a different name.
        cookie = f"shiftsweep-{request.scope['server'][1]}"
        if self._is_token(request.query_params.get("token")):
            response = HTMLResponse(self._entrance, headers={"Cache-Control": "no-store"})
            response.set_cookie(cookie, self._token, httponly=True, samesite="strict")
            return response
        if self._is_token(request.cookies.get(cookie)) and not _is_from_another_page(request):
            return None
        return PlainTextResponse("Open the whole URL that `shiftsweep ui` printed, with its token.", 403)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._token.encode())


def _is_from_another_page(request: HTTPConnection) -> bool:
    """Detect a page on another local port. It counts as the same site, so its requests carry the cookie."""
    own_origin = f"http://{request.headers.get('host')}"
    is_cross_origin = request.headers.get("origin", own_origin) != own_origin
    return is_cross_origin or request.headers.get("sec-fetch-site") in ("same-site", "cross-site")


def gated_app() -> Gate:
    """Build the application that uvicorn serves."""
    from mlflow.server.constants import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR
    from mlflow.server.fastapi_app import app

    os.environ[BACKEND_STORE_URI_ENV_VAR] = os.environ.pop(STORE)
    os.environ[ARTIFACT_ROOT_ENV_VAR] = "mlflow-artifacts:/"
    return Gate(app, os.environ.pop(TOKEN), os.environ.pop(BROWSER_STATE))
