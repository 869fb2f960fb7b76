"""Points in long work at which its caller may do something more urgent, or call the work off."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_handler: ContextVar[Callable[[], None] | None] = ContextVar("interruption", default=None)


def allow_interruption() -> None:
    """Run the caller's handler, if there is one. It may classify other texts, or raise."""
    if handler := _handler.get():
        handler()


@contextmanager
def interruptible(handler: Callable[[], None]) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)
