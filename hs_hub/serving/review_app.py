"""The routes behind the page of `hs-hub review`."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field

from ..ensemble.explanation import explain
from ..errors import HsHubError
from ..files.decisions import Decisions
from ..pipeline import EnsemblePipeline
from ..text.profiles import MAX_CHARACTERS
from .batcher import Batcher
from .review_queue import ReviewQueue
from .web import json_reply, new_app, while_connected

logger = logging.getLogger(__name__)


class Search(BaseModel):
    show: Literal["open", "decided", "all", "flagged", "doubtful", "unscored", "passed"] = "open"
    search: str = Field("", max_length=200)
    target: str = ""
    after: int = Field(-1, ge=-1)


class Decision(BaseModel):
    key: str
    label: Literal["hate", "not_hate"] | None


def _explainer(load: Callable[[], EnsemblePipeline]) -> Callable[..., list[Any]]:
    """It loads the model when a comment first lacks its marks, and tries that only once."""

    @cache
    def loaded() -> EnsemblePipeline | None:
        try:
            return load()
        except HsHubError as error:
            logger.warning("Words can't be marked. %s", error)
            return None

    def reasons(text: str) -> dict[str, Any] | None:
        if (clf := loaded()) is None:
            return None
        words = explain(clf.model, text, True, clf.model.config.vote)  # those that point to hate, whatever the label
        return {"explanation": words, "targets": clf(text, details=True)[0]["targets"]}

    return lambda texts, **_: list(map(reasons, texts))


def create_review_app(queue: ReviewQueue, decisions: Decisions, load: Callable[[], EnsemblePipeline]) -> FastAPI:
    app, batcher = new_app("review.html", openapi_url=None), Batcher(_explainer(load))

    def check(place: int) -> None:
        if not 0 <= place < len(queue.comments):
            raise HTTPException(404, f"There is no comment {place}.")

    # These run on the event loop, one at a time, so decisions reach the file in order.
    @app.post("/comments")
    async def comments(asked: Search) -> Response:
        places = queue.find(decisions, **asked.model_dump())
        files = {"file": Path(queue.table.name).name, "decisions": decisions.path.name}
        described = [queue.describe(place, decisions) for place in places]
        return json_reply({"comments": described, "progress": queue.progress(decisions), **files})

    @app.put("/comments/{place}")  # a page from another site can't send a PUT without being allowed to
    async def decide(place: int, decision: Decision) -> Response:
        check(place)
        if decision.key != queue.comments[place].key:
            raise HTTPException(409, "This page shows another file than the one that is open now. Reload it.")
        try:
            queue.decide(place, decision.label, decisions)
        except OSError as error:
            raise HTTPException(507, str(error)) from error
        return json_reply(queue.progress(decisions))

    @app.get("/comments/{place}/explanation")
    async def explanation(place: int, request: Request) -> Response:
        check(place)
        texts = [queue.comments[place].text[:MAX_CHARACTERS]]
        (result,) = await while_connected(request, batcher.submit(texts, {"explain": True}))
        return json_reply(result)

    return app
