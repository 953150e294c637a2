"""A page starts a long report, and must neither hang nor start it again at every click.
`delegate` answers at once if it can and otherwise leaves the request to be fetched, `eta` says how
long that will be, and with the user as the `key` all their clicks are one report.

    python report_site.py [SECONDS_FOR_A_REPORT]
"""

import html
import math
import secrets
import sys
import time
from collections.abc import Callable, Iterable
from http.cookies import SimpleCookie
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIServer, make_server

import tymeac

BUTTON = '<form method="post"><button>Make my report</button></form>'
LOOK_AGAIN = '<meta http-equiv="refresh" content="1">'

scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process", max_workers=2, sync_slow="1s", keep_for="10min")
def report(seconds: float) -> str:
    number = tymeac.job().scheduler.storage.add("reports")
    time.sleep(seconds)
    return f"Report {number}: sales are up."


def describe(request: tymeac.Request[str]) -> str:
    if not request.done():
        left = request.eta()
        news = "Working on it." if left is None else f"About {math.ceil(left)} s left."
        return f"{LOOK_AGAIN}<p>{news}</p>"
    error = request.exception()
    return f"<p>{html.escape(f'It failed: {error}' if error else request.result())}</p>"


def page(user: str, has_clicked: bool) -> str:
    try:
        return describe(report.fetch(key=user))
    except tymeac.NotFoundError:
        if not has_clicked:
            return ""
    # Two clicks may both get here. The second is then a duplicate of the first.
    return describe(report.options(key=user).delegate(float(sys.argv[1]) if sys.argv[1:] else 5))


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    if environ["PATH_INFO"] != "/":  # A browser asks for an icon, which must not fetch the report.
        start_response("404 Not Found", [])
        return []
    cookie = SimpleCookie(environ.get("HTTP_COOKIE", "")).get("user")
    user = cookie.value if cookie and cookie.value.isalnum() else secrets.token_hex(16)
    body = page(user, has_clicked=environ["REQUEST_METHOD"] == "POST")
    start_response("200 OK", [("Content-Type", "text/html"), ("Set-Cookie", f"user={user}")])
    return [f"<!doctype html><title>Reports</title>{body}{BUTTON}".encode()]


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


if __name__ == "__main__":
    with scheduler, make_server("127.0.0.1", 0, application, Server) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
