"""A reverse proxy on loopback, like those that teams put before their MLflow server."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def http_server(answer):
    """Yield the URL of a server. `answer` takes a request, and returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def forward(request, port, prefix="", **headers):
    """Return the reply of the server at this port, with these headers in place of the request's own."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(
            request.command, prefix + request.path, request.body, dict(request.headers) | headers
        )
        reply = connection.getresponse()
        return reply.status, {"Content-Type": reply.getheader("Content-Type", "text/plain")}, reply.read()
