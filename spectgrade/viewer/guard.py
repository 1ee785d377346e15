"""What keeps patient data from other users of the machine, and from other pages in the browser."""

import re
import secrets
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

# With any port, since an SSH tunnel may have another. A rebound domain name has another host.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


def guarded(app: WSGIApplication, token: str) -> WSGIApplication:
    """Serve `app` under /TOKEN/ alone. A cookie would go to every other local port too."""

    def guard(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            return start_response(status, [*headers, *_HEADERS], *error)

        host, origin = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN")
        given, _, rest = environ.get("PATH_INFO", "")[1:].partition("/")
        is_local = _LOCAL_HOST.fullmatch(host) and origin in (None, f"http://{host}")
        if not (is_local and secrets.compare_digest(given.encode(), token.encode())):
            start("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Open the link that 'spectgrade view' printed. Each start has a new one.\n"]
        return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}, start)

    return guard
