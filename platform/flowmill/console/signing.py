"""Signing in and out. These are plain pages, so that a stranger's visit leaves nothing in the server."""

import re
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from flowmill.access.sessions import SESSION_SECONDS, Sessions
from flowmill.core.problem import Denied, Unauthenticated

ROOT = "/console"
SIGN_IN, SIGN_OUT = f"{ROOT}/sign-in", f"{ROOT}/sign-out"
STATIC = Path(__file__).parent / "static"
LONGEST_FORM = 4096


def session_of(request: HTTPConnection) -> str:
    return request.cookies.get(_cookie(request), "")


def sign_in_link(url: str, code: str) -> str:
    return f"{url}{SIGN_IN}?code={code}"


class Signing:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def answers(self, path: str) -> bool:
        return path in (SIGN_IN, SIGN_OUT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._answer(Request(scope, receive)))(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        is_sent = request.method == "POST" and int(request.headers.get("content-length", 0)) <= LONGEST_FORM
        if request.url.path == SIGN_OUT:
            if is_sent:
                await self._sessions.close(session_of(request))
            return RedirectResponse(SIGN_IN, 303)
        try:
            if is_sent:
                form = dict(parse_qsl((await request.body()).decode(errors="replace")))
                return _signed_in(request, await self._sessions.open(form.get("token", "").strip()))
            if code := request.query_params.get("code"):
                return _signed_in(request, await self._sessions.open_by_link(code))
        except (Unauthenticated, Denied) as error:
            return _form(error.problem.cause.capitalize() + ".")
        return _form("")


def _signed_in(request: Request, session: str) -> Response:
    wanted = request.query_params.get("next", "")
    response = RedirectResponse(wanted if wanted.startswith(ROOT + "/") and ".." not in wanted else ROOT + "/", 303)
    is_secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
    response.set_cookie(_cookie(request), session, SESSION_SECONDS, path=ROOT, secure=is_secure, httponly=True)
    return response


def _form(complaint: str) -> Response:
    parts = {name: (STATIC / file).read_text() for name, file in (("colors", "colors.css"), ("logo", "logo.svg"))}
    page = Template((STATIC / "sign-in.html").read_text()).substitute(parts, complaint=escape(complaint))
    return HTMLResponse(page, headers={"cache-control": "no-store"})


def _cookie(request: HTTPConnection) -> str:
    """Browsers share cookies among a host's ports, and two servers must not sign each other's users out."""
    port = re.search(r":(\d+)$", request.headers.get("host", ""))
    return f"flowmill-{port[1]}" if port else "flowmill"
