"""The real server on loopback, in a thread."""

import threading
from contextlib import contextmanager

import uvicorn

from hs_hub.serving.server import listen


@contextmanager
def served(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
