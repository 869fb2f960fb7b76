"""Run the requests that are waiting as one batch."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

MAX_WAITING_TEXTS = 1024
MAX_WAITING_CHARACTERS = 2_000_000
BATCH_TEXTS = 128
# Clients that were answered together send again a moment apart; the first waits this long for the next.
GATHER_SECONDS = 0.003


class QueueFull(Exception):
    pass


@dataclass(eq=False)
class _Request:
    texts: list[str]
    options: dict[str, Any]
    answer: "asyncio.Future[list[Any]]"


class Batcher:
    """One batch runs at a time, always in the same thread, so the server stays free to accept and to refuse."""

    def __init__(self, classify: Callable[..., list[Any]], limit: int = MAX_WAITING_TEXTS) -> None:
        self.classify = classify
        self.limit = limit
        self._waiting: deque[_Request] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, texts: list[str], options: dict[str, Any]) -> list[Any]:
        waiting = [*texts, *(text for request in self._waiting for text in request.texts)]
        if (
            len(waiting) > self.limit
            or len(self._waiting) >= self.limit
            or sum(map(len, waiting)) > MAX_WAITING_CHARACTERS
        ):
            raise QueueFull
        request = _Request(texts, options, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.answer

    def _take(self) -> list[_Request]:
        """The oldest request, and others with the same options. Explanations are slow, so each goes alone."""
        batch = [self._waiting.popleft()]
        room = 0 if batch[0].options.get("explain") else BATCH_TEXTS - len(batch[0].texts)
        for request in list(self._waiting):
            if request.options == batch[0].options and 0 < len(request.texts) <= room:
                self._waiting.remove(request)
                batch.append(request)
                room -= len(request.texts)
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        texts = [text for request in batch for text in request.texts]
        try:
            results = iter(await asyncio.wrap_future(self._thread.submit(self.classify, texts, **batch[0].options)))
        except Exception as error:
            for request in batch:
                if len(batch) > 1:  # only the request that caused it should fail
                    await self._answer([request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request in batch:
            own = [next(results) for _ in request.texts]
            if not request.answer.done():
                request.answer.set_result(own)

    async def _work(self) -> None:
        while self._waiting:
            count = 0
            while count < len(self._waiting) < BATCH_TEXTS:
                count = len(self._waiting)
                await asyncio.sleep(GATHER_SECONDS)
            await self._answer(self._take())
