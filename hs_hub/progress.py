"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress(steps: Iterable[Any] | None, title: str, total: int | None = None, **options: Any) -> Any:
    """A bar that doesn't flood a log file."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(steps, title, total, leave=False, mininterval=interval, delay=min(interval, 5), **options)
