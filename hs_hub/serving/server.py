"""Run the service, or the review queue, over HTTP."""

import ipaddress
import logging
import socket
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from ..choices import KEY_VARIABLE
from ..errors import HsHubError
from ..files.decisions import Decisions
from ..files.destinations import check_output
from ..files.locks import locked
from ..files.reader import uncompressed
from ..files.scored import read_scored
from ..files.table import ReadOptions
from ..pipeline import EnsemblePipeline
from .review_queue import ReviewQueue

logger = logging.getLogger(__name__)

# How long requests may go on after a signal.
SHUTDOWN_SECONDS = 5


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise HsHubError(f"Can't listen on {host}, port {port} ({error}). Choose another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each short answer waits 40 ms
    return listener


def _load_without_workers(load: Callable[[], EnsemblePipeline]) -> EnsemblePipeline:
    """Once two threads have OpenMP workers, these sleep between operations, which costs a tenth of the speed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return load()
    finally:
        torch.set_num_threads(threads)


def _check_installed() -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise HsHubError('This needs FastAPI and uvicorn. In the project\'s folder, run: pip install ".[serve]"')


def _address(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _run(app: Any, listener: socket.socket) -> None:
    import uvicorn

    # No access log: an address can carry the key, or a user's text.
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    uvicorn.Server(config).run([listener])


def serve(
    load: Callable[[], EnsemblePipeline],
    host: str,
    port: int,
    key: str | None,
    ready: Callable[[EnsemblePipeline, str], None],
) -> None:
    """Serve the pipeline that `load` gives until a signal comes. `ready` is told the address once it can answer."""
    if not key and not is_loopback(host):
        raise HsHubError(f"On {host!r} other machines could use the service. Set an API key in {KEY_VARIABLE}.")
    _check_installed()
    from .app import create_app

    with listen(host, port) as listener:
        clf = _load_without_workers(load)
        ready(clf, _address(host, listener))
        _run(create_app(clf, key, host), listener)


def review(
    scored: Path,
    output: Path | None = None,
    *,
    port: int = 0,
    reading: ReadOptions | None = None,
    load: Callable[[], EnsemblePipeline],
    ready: Callable[[Path, str], None],
) -> None:
    """Serve `scored` as a work queue on loopback until a signal comes.

    `load` gives the pipeline that marks words where the file lacks them. `ready` is told where the decisions go, and
    the address.
    """
    _check_installed()
    from .review_app import create_review_app

    queue = ReviewQueue(read_scored(scored, reading))
    logger.info("%s: %s", queue.table.name, queue.table.reading)
    output = output or scored.with_name(f"{Path(uncompressed(scored.name)).stem}-decisions.csv")
    check_output(output, True, str(scored))
    refusal = f"Another review is writing {output}. Use its page, or choose another --output."
    with listen("127.0.0.1", port) as listener, locked(output, refusal):
        # It quotes the comments, so it is as private as they are.
        app = create_review_app(queue, Decisions(output, scored.stat().st_mode & 0o066 | 0o600), load)
        ready(output, _address("127.0.0.1", listener))
        _run(app, listener)
