"""The service's routes, in the Hugging Face inference format and in Perspective's."""

import secrets
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .. import __version__
from ..errors import InputError
from ..pipeline import EnsemblePipeline
from ..text.profiles import check_text, prepare_text
from .batcher import Batcher
from .perspective import PerspectiveError, analysis_reply, read_analysis
from .web import LOOPBACK_NAMES, REFUSALS, json_reply, new_app, read_json_body, refusal, while_connected

MAX_TEXTS = 256
MAX_EXPLAINED_TEXTS = 16

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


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


async def _read(request: Request, most_texts: int) -> tuple[list[str], dict[str, Any]]:
    payload = await read_json_body(request, 'Send {"inputs": "a text"}.')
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


def _is_key(given: str | None, api_key: str | None) -> bool:
    return not api_key or secrets.compare_digest((given or "").encode(errors="replace"), api_key.encode())


def _add_perspective(app: FastAPI, clf: EnsemblePipeline, batcher: Batcher, api_key: str | None) -> None:
    async def answer(request: Request, key: str | None) -> dict[str, Any]:
        if not _is_key(key, api_key):
            if key:
                raise PerspectiveError("API key not valid. Please pass a valid API key.", None)
            raise PerspectiveError("The request is missing a valid API key.", None, 403)
        payload = await read_json_body(request, 'Send {"comment": {"text": ...}, "requestedAttributes": {...}}.')
        analysis = read_analysis(payload, request.headers.get("User-Agent", ""), clf.model.config.toxicity is not None)
        (result,) = await while_connected(request, batcher.submit([analysis.comment.text], {"details": True}))
        return analysis_reply(analysis, result)

    @app.post("/v1alpha1/comments:analyze")
    async def analyze(request: Request, bearer: Bearer, key: str | None = None) -> Response:
        """TOXICITY and IDENTITY_ATTACK, as the Perspective API gave them. The scores are this model's own."""
        try:
            given = key or request.headers.get("X-Goog-Api-Key") or (bearer.credentials if bearer else None)
            return json_reply(await answer(request, given))
        except PerspectiveError as error:
            return json_reply(error.body, error.status)
        except REFUSALS as error:
            message, status, headers = refusal(error)
            translated = PerspectiveError(message, None, status)
            return json_reply(translated.body, translated.status, headers)


def create_app(clf: EnsemblePipeline, api_key: str | None = None, host: str = "127.0.0.1") -> FastAPI:
    def classify_texts(texts: list[str], **options: Any) -> list[Any]:
        results = clf(texts, **options)
        for text, result in zip(texts, results, strict=True) if options.get("explain") else ():
            result["has_words"] = bool(prepare_text(text, "cased-2"))
        return list(results)

    about = {"title": "hs_hub", "summary": "Italian hate-speech detection", "version": __version__}
    app = new_app("check.html", ("*",) if api_key else (*LOOPBACK_NAMES, host), redoc_url=None, **about)
    batcher = app.state.batcher = Batcher(classify_texts)
    _add_perspective(app, clf, batcher, api_key)

    async def authorise(bearer: Bearer) -> None:
        if not _is_key(bearer.credentials if bearer else None, api_key):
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
        return json_reply(await while_connected(request, batcher.submit(texts, {"top_k": None} | options)))

    @app.post("/explain", **route)
    async def explain(request: Request) -> Response:
        """For each text, its label, probability and votes, and the words that drove it, as spans of code points."""
        texts, options = await _read(request, MAX_EXPLAINED_TEXTS)
        options.pop("top_k", None)
        work = batcher.submit(texts, options | {"details": True, "explain": True})
        return json_reply(await while_connected(request, work))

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
