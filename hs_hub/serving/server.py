"""Load a model and serve it over HTTP."""

import ipaddress
import socket
from collections.abc import Callable

import torch

from ..errors import HsHubError
from ..pipeline import EnsemblePipeline

KEY_VARIABLE = "HS_HUB_API_KEY"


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
    try:
        import uvicorn

        from .app import create_app
    except ImportError as error:
        raise HsHubError(
            'Serving needs FastAPI and uvicorn. In the project\'s folder, run: pip install ".[serve]"'
        ) from error
    with listen(host, port) as listener:
        clf = _load_without_workers(load)
        ready(clf, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        # No access log: an address can carry a user's text.
        uvicorn.Server(uvicorn.Config(create_app(clf, key, host), log_level="warning", access_log=False)).run(
            [listener]
        )
