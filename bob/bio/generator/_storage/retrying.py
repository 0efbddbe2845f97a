"""What a failed request means: that the file is missing, that the server refuses, or that waiting may help."""

import contextlib
import email.utils
import time
from collections.abc import Callable
from typing import TypeVar

from .._base.errors import NOT_FOUND, ServerError, Unreadable, answer_behind
from .._base.supervision import stop_if_cancelled
from .urls import without_secrets

T = TypeVar("T")

# A server that has answered before is worth a longer wait than one whose address may be mistyped.
_PAUSES_AT_FIRST = (0.1, 0.4, 1.6)
_PAUSES = (0.1, 0.4, 1.6, 4, 8, 16, 30)
_LONGEST_RETRY_AFTER = 600
_MAY_PASS = (408, 425, 429)
_REMEDY = "Check the URL, the credentials and the network."


class WrongAnswer(Exception):
    """The server has answered, but not with what was asked for. Asking again would not help."""


class Retrying:
    """Repeats the failed requests to one server. Only a file that it does not have is `Unreadable`."""

    def __init__(self) -> None:
        self._pauses: tuple[float, ...] = _PAUSES_AT_FIRST

    def answer(self, request: Callable[[], T], url: str) -> T:
        tries = 0
        while True:
            try:
                answer = request()
            except (ImportError, MemoryError):
                raise
            except Exception as error:
                failure = error
            else:
                self._pauses = _PAUSES
                return answer
            # Errors are raised out here, so that they do not carry the library's own, which may quote a secret.
            asked_pause = _pause_asked_by(failure, url)
            if tries >= len(pauses := self._pauses) or asked_pause > _LONGEST_RETRY_AFTER:
                self._pauses = ()  # The other requests of a pass must not each wait as long again.
                raise ServerError(f"The requests for {url} keep failing ({_described(failure)}). {_REMEDY}")
            _sleep(max(asked_pause, pauses[tries]))
            tries += 1


def _pause_asked_by(error: Exception, url: str) -> float:
    """The seconds of the answer's Retry-After. Raises if no further try would help."""
    status, headers = answer_behind(error)
    if isinstance(error, WrongAnswer):
        raise ServerError(f"Cannot read {url}: {error}.")
    if "NoSuchBucket" in str(error.__cause__):
        raise ServerError(f"There is no bucket for {url}. {_REMEDY}")
    # fsspec also calls a file missing if its server could not be reached, and then gives the cause.
    has_no_cause = isinstance(error.__cause__, FileNotFoundError | None)
    if status in NOT_FOUND or (isinstance(error, FileNotFoundError) and has_no_cause):
        raise Unreadable(f"there is no {url}", "Check the URL and the listed name.")
    if isinstance(error, PermissionError) or (400 <= status < 500 and status not in _MAY_PASS):
        raise ServerError(f"The server refuses access to {url} ({_described(error)}). {_REMEDY}")
    retry_after = str(headers.get("retry-after", "0"))
    with contextlib.suppress(ValueError):
        if retry_after.isdecimal():
            return int(retry_after)
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _described(error: Exception) -> str:
    return without_secrets(f"{type(error).__name__}: {error}")


def _sleep(seconds: float) -> None:
    """A pass that is closed meanwhile does not wait for the end."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        stop_if_cancelled()
        time.sleep(min(left, 0.1))
