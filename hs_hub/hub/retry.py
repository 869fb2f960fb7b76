"""Wait out the Hub's rate limits and faults, and say plainly when waiting won't help."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any

import httpx2
from huggingface_hub.errors import LocalTokenNotFoundError, OfflineModeIsEnabled
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay, wait_exponential

from ..errors import HsHubError
from ..members.storage import first_line

logger = logging.getLogger(__name__)

FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0
# A proxy's HTML page in place of an answer ends as a JSONDecodeError.
NETWORK_ERRORS = (
    httpx2.HTTPError,
    LocalTokenNotFoundError,
    OfflineModeIsEnabled,
    ConnectionError,
    json.JSONDecodeError,
)
# Xet gives a status only in the text of its errors.
XET_STATUS = re.compile(r"\b([45]\d\d) [A-Z][a-z]")


def _cause(error: BaseException | None) -> Any:
    """The network error behind `error`: uploads wrap theirs in a RuntimeError."""
    return error if error is None or isinstance(error, NETWORK_ERRORS) else _cause(error.__cause__)


def _status(cause: Any) -> int | None:
    if (response := getattr(cause, "response", None)) is not None:
        return int(response.status_code)
    return int(found[1]) if (found := XET_STATUS.search(str(cause))) else None


def _may_pass(error: BaseException) -> bool:
    cause = _cause(error)
    if cause is None or isinstance(cause, LocalTokenNotFoundError | OfflineModeIsEnabled):
        return False
    return (status := _status(cause)) is None or status >= 500 or status in (408, 429)


def _last_cause(state: RetryCallState) -> Any:
    return _cause(state.outcome.exception() if state.outcome else None)


def _trouble(cause: Any) -> str:
    return f"The Hub answered {status}" if (status := _status(cause)) else "The Hub did not answer"


def _wait(state: RetryCallState) -> float:
    response = getattr(_last_cause(state), "response", None)
    asked = "" if response is None else response.headers.get("Retry-After", "")
    return max(wait_exponential(FIRST_WAIT, LONGEST_WAIT)(state), float(asked) if asked.isdigit() else 0)


def with_retries[Result](seconds: float, doing: str, call: Callable[[], Result]) -> Result:
    """Call the Hub, again and again for up to `seconds` if its trouble may pass."""

    def announce(state: RetryCallState) -> None:
        logger.info("%s; waiting %.0f s to %s.", _trouble(_last_cause(state)), state.upcoming_sleep, doing)

    retry = retry_if_exception(_may_pass)
    try:
        return Retrying(stop=stop_before_delay(seconds), wait=_wait, retry=retry, before_sleep=announce, reraise=True)(
            call
        )
    except Exception as error:
        if (cause := _cause(error)) is None:
            raise
        reason = getattr(cause, "server_message", None) or first_line(cause)
        if isinstance(cause, LocalTokenNotFoundError) or _status(cause) == 401:
            message = "There is no valid Hub token. Run `hf auth login`, or set HF_TOKEN."
        elif _status(cause) == 403:
            message = f"You may not {doing} ({reason}). Use a token with write access there, or make room."
        elif _may_pass(error):
            message = (
                f"{_trouble(cause)} and the time to wait ran out, trying to {doing}. Run the command again to go on."
            )
        else:
            message = f"Could not {doing}: {reason}."
        raise HsHubError(message) from error
