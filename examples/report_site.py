"""A page starts a long report, and must neither hang nor start it again at every click.
`delegate` answers at once if it can and otherwise leaves the request to be fetched, `eta` says how
long that will be, and with the user as the `key` all their clicks are one report. The site's four
workers share one scheduler, so it does not matter which of them gets a click.

    tymeac serve report_site.toml &
    gunicorn --workers 4 report_site:application
"""

import functools
import html
import math
import secrets
import time
from collections.abc import Callable, Iterable
from http.cookies import SimpleCookie
from typing import Any

import tymeac

BUTTON = '<form method="post"><button>Make my report</button></form>'
LOOK_AGAIN = '<meta http-equiv="refresh" content="1">'


def make_report(seconds: float) -> str:
    """The handler, which runs in the scheduler's workers."""
    number = tymeac.job().scheduler.storage.add("reports")
    time.sleep(seconds)
    return f"Report {number}: sales are up."


@functools.cache
def report() -> tymeac.Function[[float], str]:
    return tymeac.connect("reports")["report"]


def describe(request: tymeac.Request[str]) -> str:
    if not request.done():
        left = request.eta()
        news = "Working on it." if left is None else f"About {math.ceil(left)} s left."
        return f"{LOOK_AGAIN}<p>{news}</p>"
    error = request.exception()
    return f"<p>{html.escape(f'It failed: {error}' if error else request.result())}</p>"


def page(user: str, has_clicked: bool) -> str:
    try:
        return describe(report().fetch(key=user))
    except tymeac.NotFoundError:
        if not has_clicked:
            return ""
    # Two clicks may both get here. The second is then a duplicate of the first.
    return describe(report().options(key=user).delegate(3))


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    if environ["PATH_INFO"] != "/":  # A browser asks for an icon, which must not fetch the report.
        start_response("404 Not Found", [])
        return []
    cookie = SimpleCookie(environ.get("HTTP_COOKIE", "")).get("user")
    user = cookie.value if cookie and cookie.value.isalnum() else secrets.token_hex(16)
    body = page(user, has_clicked=environ["REQUEST_METHOD"] == "POST")
    start_response("200 OK", [("Content-Type", "text/html"), ("Set-Cookie", f"user={user}")])
    return [f"<!doctype html><title>Reports</title>{body}{BUTTON}".encode()]
