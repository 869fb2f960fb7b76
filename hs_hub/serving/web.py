"""What the service and the review queue have in common: the page, errors, and reading requests."""

import asyncio
import json
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from starlette.exceptions import HTTPException as AnyHttpException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import HsHubError, InputError
from .batcher import QueueFull

MAX_BODY_BYTES = 1_000_000
BODY_SECONDS = 60
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


def json_reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")  # escaped, so half an emoji is no fault


async def read_json_body(request: Request, remedy: str) -> Any:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"The body has over {MAX_BODY_BYTES:,} bytes. Send fewer texts at a time.")
        return json.loads(body)
    except TimeoutError as error:
        raise HTTPException(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from error
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f"The body is not JSON ({error}). {remedy}") from error


async def while_connected[Result](request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """The result of `work`, which is called off if the client leaves."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    answer, left = asyncio.create_task(work), asyncio.create_task(leaving())
    try:
        await asyncio.wait((answer, left), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise HTTPException(499, "The client has left.")
        return answer.result()
    finally:
        answer.cancel()
        left.cancel()


def refusal(error: Exception) -> tuple[str, int, Any]:
    """The message, status and headers that answer one of REFUSALS."""
    if isinstance(error, AnyHttpException):
        return error.detail, error.status_code, error.headers
    if isinstance(error, QueueFull):
        return "Too many texts are waiting. Try again shortly.", 429, {"Retry-After": "1"}
    return str(error), 422 if isinstance(error, InputError) else 500, None


REFUSALS = (AnyHttpException, QueueFull, HsHubError)


def _error_reply(_: Request, error: Exception) -> Response:
    """As {"error": message}, which is what InferenceClient shows."""
    message, status, headers = refusal(error)
    return json_reply({"error": message}, status, headers)


def _answering_at_shutdown(app: ASGIApp) -> ASGIApp:
    """Uvicorn cancels the requests that outlast its patience, and would print a traceback for each."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:
            if scope["type"] != "http":
                raise
            await json_reply({"error": "The server is stopping."}, 503)(scope, receive, send)

    return answer


def _add_file(app: FastAPI, address: str, file: Path) -> None:
    content, media_type = file.read_bytes(), MEDIA_TYPES[file.suffix]
    app.get(address, include_in_schema=False)(lambda: Response(content, media_type=media_type, headers=PAGE_HEADERS))


def new_app(page: str, hosts: tuple[str, ...] = LOOPBACK_NAMES, **settings: Any) -> FastAPI:
    """An app with `page` at its root. It answers only under `hosts`, or a web site could point its own name here."""
    app = FastAPI(**settings)
    for kind in REFUSALS:
        app.add_exception_handler(kind, _error_reply)
    _add_file(app, "/", PAGE / page)
    for file in (*PAGE.glob("*.js"), *PAGE.glob("*.css")):
        _add_file(app, f"/{file.name}", file)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    app.add_middleware(_answering_at_shutdown)
    return app
