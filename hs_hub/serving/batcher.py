"""Run waiting requests of like size as one batch, and let smaller ones go ahead in the middle of it."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from ..ensemble.explanation import MAX_CANDIDATES, PASSAGE_CHARACTERS
from ..interruption import interruptible

# For each size of request, so that large ones can't shut small ones out.
MAX_WAITING_TEXTS = 1024
MAX_WAITING_CHARACTERS = 2_000_000
BATCH_CHARACTERS = 20_000
# Requests of up to this many characters have size 0, and each further size holds four times as many.
SMALLEST_CHARACTERS = 1000
CHARACTERS_A_TEXT = 10
# Clients that were answered together send again a moment apart; the first waits this long for the next.
GATHER_SECONDS = 0.003
# Between two interruptions a batch works at least this long, so that small requests can't starve it either.
TURN_SECONDS = 0.1


class QueueFull(Exception):
    pass


class _Abandoned(BaseException):
    """Nobody is waiting for the batch any more."""


@dataclass(eq=False)
class _Request:
    texts: list[str]
    options: dict[str, Any]
    answer: Future[list[Any]] = field(default_factory=Future)
    abandoned: bool = False

    def __post_init__(self) -> None:
        self.characters = sum(map(len, self.texts))
        self.cost = self.characters + CHARACTERS_A_TEXT * (1 + len(self.texts))
        if self.options.get("explain"):
            self.cost += MAX_CANDIDATES * sum(min(len(text), PASSAGE_CHARACTERS) for text in self.texts)
        self.size = max(0, math.ceil(math.log(self.cost / SMALLEST_CHARACTERS, 4)))


class Batcher:
    """All batches run in one thread, so the server stays free to accept and to refuse."""

    def __init__(self, classify: Callable[..., list[Any]], limit: int = MAX_WAITING_TEXTS) -> None:
        self.classify = classify
        self.limit = limit
        self._waiting: list[_Request] = []
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1)

    async def submit(self, texts: list[str], options: dict[str, Any]) -> list[Any]:
        """The results for `texts`. Cancelling this stops the work on them."""
        request = _Request(texts, options)
        with self._lock:
            alike = [request, *(other for other in self._waiting if other.size == request.size)]
            if (
                sum(len(one.texts) or 1 for one in alike) > self.limit
                or sum(one.characters for one in alike) > MAX_WAITING_CHARACTERS
            ):
                raise QueueFull
            self._waiting.append(request)
        request.answer.set_running_or_notify_cancel()  # from here on, only the thread ends it
        asyncio.get_running_loop().call_soon(self._thread.submit, self._work)
        try:
            return await asyncio.wrap_future(request.answer)
        finally:
            request.abandoned = True
            with self._lock:
                self._waiting = [other for other in self._waiting if other is not request]

    def _take(self, below: float) -> list[_Request]:
        """The oldest request whose size is `below` that, and others of its size with the same options."""
        batch: list[_Request] = []
        with self._lock:
            room = BATCH_CHARACTERS
            for request in self._waiting:
                fits = batch and (request.size, request.options) == (batch[0].size, batch[0].options)
                if (fits and request.cost <= room) or (not batch and request.size < below):
                    batch.append(request)
                    room -= request.cost
            self._waiting = [request for request in self._waiting if request not in batch]
        return batch

    def _results(self, batch: list[_Request]) -> list[Any]:
        resumed = time.monotonic()

        def give_way() -> None:
            nonlocal resumed
            if all(request.abandoned for request in batch):
                raise _Abandoned
            if time.monotonic() - resumed >= TURN_SECONDS:
                if smaller := self._take(below=batch[0].size):
                    self._answer(smaller)
                resumed = time.monotonic()

        with interruptible(give_way):
            return self.classify([text for request in batch for text in request.texts], **batch[0].options)

    def _answer(self, batch: list[_Request]) -> None:
        try:
            results = iter(self._results(batch))
        except _Abandoned:
            return
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
                return
            for request in batch:  # only the request that caused it should fail
                self._answer([request])
            return
        for request in batch:
            request.answer.set_result([next(results) for _ in request.texts])

    def _work(self) -> None:
        """Called once for each request, and so at least once for each batch."""
        count = 0
        while count < len(self._waiting) < self.limit // 8:
            count = len(self._waiting)
            time.sleep(GATHER_SECONDS)
        if batch := self._take(below=math.inf):
            self._answer(batch)
