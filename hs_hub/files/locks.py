"""Keep two jobs from writing to one place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import HsHubError


def take_lock(path: Path, refusal: str) -> FileLock:
    """A lock that the system releases when its process ends, however it ends."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise HsHubError(refusal) from error
    return lock


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold a lock beside `path`, and leave no file of it behind."""
    lock = take_lock(Path(f"{path}.lock"), refusal)
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
