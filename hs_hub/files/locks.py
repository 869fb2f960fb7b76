"""Keep two jobs from writing to one place."""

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
