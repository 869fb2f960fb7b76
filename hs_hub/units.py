"""Times, sizes and progress for people."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress(steps: Iterable[Any] | None, title: str, total: int | None = None, **options: Any) -> Any:
    """A bar that doesn't flood a log file."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(steps, title, total, leave=False, mininterval=interval, delay=min(interval, 5), **options)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


def size(count: float) -> str:
    return (
        f"{count / 1e9:.1f} GB"
        if count >= 1e9
        else f"{count / 1e6:.1f} MB"
        if count >= 1e5
        else f"{count / 1e3:.0f} kB"
    )
