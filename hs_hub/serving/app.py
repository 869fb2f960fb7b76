"""The service's routes, in the Hugging Face inference format."""

import json
import secrets
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException as AnyHttpException
from starlette.requests import ClientDisconnect

from .. import __version__
from ..errors import HsHubError, InputError
from ..pipeline import EnsemblePipeline
from ..text.profiles import check_text
from .batcher import Batcher, QueueFull

MAX_BODY_BYTES = 1_000_000
MAX_TEXTS = 256
MAX_EXPLAINED_TEXTS = 16
PAGE = Path(__file__).with_name("page")
PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: Annotated[int, Field(ge=1)] | None = None
    function_to_apply: Literal["softmax", "sigmoid"] | None = None  # scores are probabilities already
    details: bool | None = None
    vote: Literal["sampled", "pooled", "soft"] | None = None
    sample: dict[str, int] | None = None
    runs: int | None = None
    seed: int | None = None


class Question(BaseModel):
    inputs: str | list[str] = Field(examples=["Che bella giornata"])
    parameters: Parameters | None = None


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")  # escaped, so half an emoji is no fault


async def _read(request: Request, most_texts: int) -> tuple[list[str], dict[str, Any]]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body has over {MAX_BODY_BYTES:,} bytes. Send fewer texts at a time.")
        payload = json.loads(body)
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f'The body is not JSON ({error}). Send {{"inputs": "a text"}}.') from error
    if not isinstance(payload, dict) or "inputs" not in payload:
        raise InputError('The body has no "inputs". Send {"inputs": "a text"}, or a list of texts.')
    inputs = payload["inputs"] if isinstance(payload["inputs"], list) else [payload["inputs"]]
    if len(inputs) > most_texts:
        raise HTTPException(413, f"The request has {len(inputs):,} texts; the limit here is {most_texts}.")
    try:
        parameters = Parameters.model_validate(payload.get("parameters") or {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, ('parameters', *problem['loc'])))}: {problem['msg']}.") from error
    texts = [check_text(text, f"inputs[{position}]") for position, text in enumerate(inputs)]
    return texts, parameters.model_dump(exclude_none=True, exclude={"function_to_apply"})


def _add_error_replies(app: FastAPI) -> None:
    """As {"error": message}, which is what InferenceClient shows."""

    def reply(_: Request, error: Exception) -> Response:
        if isinstance(error, AnyHttpException):
            return _json({"error": error.detail}, error.status_code, error.headers)
        if isinstance(error, QueueFull):
            return _json({"error": "Too many texts are waiting. Try again shortly."}, 429, {"Retry-After": "1"})
        return _json({"error": str(error)}, 422 if isinstance(error, InputError) else 500)

    for kind in (AnyHttpException, QueueFull, HsHubError):
        app.add_exception_handler(kind, reply)


def _add_page(app: FastAPI, address: str, content: bytes, media_type: str) -> None:
    app.get(address, include_in_schema=False)(lambda: Response(content, media_type=media_type, headers=PAGE_HEADERS))


def create_app(clf: EnsemblePipeline, api_key: str | None = None, host: str = "127.0.0.1") -> FastAPI:
    app = FastAPI(title="hs_hub", summary="Italian hate-speech detection", version=__version__, redoc_url=None)
    batcher = app.state.batcher = Batcher(clf)
    _add_error_replies(app)
    for address, (name, media_type) in PAGE_FILES.items():
        _add_page(app, address, (PAGE / name).read_bytes(), media_type)
    if not api_key:
        # Otherwise a web site could point its own name at this machine and use the service.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", host])

    async def authorise(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if api_key and not (given and secrets.compare_digest(given.credentials.encode(), api_key.encode())):
            raise HTTPException(401, "Send the API key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})

    # The body is read by hand, to stop at its limit, so its schema is given by hand too.
    schema = Question.model_json_schema()
    schema["properties"]["parameters"] = schema.pop("$defs")["Parameters"]
    route: dict[str, Any] = {
        "dependencies": [Depends(authorise)],
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}},
    }

    @app.post("/", include_in_schema=False, **route)
    @app.post("/classify", **route)
    async def classify(request: Request) -> Response:
        """For each text, its labels with their scores, the likelier first."""
        texts, options = await _read(request, MAX_TEXTS)
        return _json(await batcher.submit(texts, {"top_k": None} | options))

    @app.post("/explain", **route)
    async def explain(request: Request) -> Response:
        """For each text, its label, probability and votes, and the words that drove it, as spans of code points."""
        texts, options = await _read(request, MAX_EXPLAINED_TEXTS)
        options.pop("top_k", None)
        return _json(await batcher.submit(texts, options | {"details": True, "explain": True}))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        config = clf.model.config
        return {
            "status": "ok",
            "members": len(config.entries),
            "licence": config.about.get("licence"),
            "needs_key": bool(api_key),
        }

    return app
