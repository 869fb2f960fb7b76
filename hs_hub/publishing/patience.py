"""Wait out the Hub's rate limits and faults, and say plainly when waiting won't help."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2
from huggingface_hub.errors import LocalTokenNotFoundError, OfflineModeIsEnabled

from ..errors import HsHubError
from ..storage import first_line

Result = TypeVar("Result")
FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0


def _cause(error: BaseException) -> BaseException | None:
    """The network error behind `error`: uploads wrap theirs in a RuntimeError."""
    if isinstance(error, httpx2.HTTPError | LocalTokenNotFoundError | OfflineModeIsEnabled | ConnectionError):
        return error
    return _cause(error.__cause__) if error.__cause__ else None


class Patience:
    """Calls the Hub, retrying each call for up to `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __call__(self, doing: str, call: Callable[[], Result]) -> Result:
        deadline, wait = time.monotonic() + self.seconds, FIRST_WAIT
        while True:
            try:
                return call()
            except Exception as error:
                cause = _cause(error)
                if cause is None:
                    raise
                response = getattr(cause, "response", None)
                status = None if response is None else response.status_code
                if isinstance(cause, LocalTokenNotFoundError) or status == 401:
                    raise HsHubError("There is no valid Hub token. Run `hf auth login`, or set HF_TOKEN.") from error
                if status == 403:
                    raise HsHubError(f"Your token may not {doing}. Use one with write access there.") from error
                if isinstance(cause, OfflineModeIsEnabled) or (status and status < 500 and status not in (408, 429)):
                    reason = getattr(cause, "server_message", None) or first_line(cause)
                    raise HsHubError(f"Could not {doing}: {reason}.") from error
                asked = "" if response is None else response.headers.get("Retry-After", "")
                pause = max(wait, float(asked)) if asked.isdigit() else wait
                trouble = f"The Hub answered {status}" if status else "The Hub did not answer"
                if time.monotonic() + pause > deadline:
                    raise HsHubError(
                        f"{trouble} and the time to wait ran out, trying to {doing}. Run the command again to go on."
                    ) from error
                print(f"{trouble}; waiting {pause:.0f} s to {doing}.", file=sys.stderr, flush=True)
                time.sleep(pause)
                wait = min(2 * wait, LONGEST_WAIT)
