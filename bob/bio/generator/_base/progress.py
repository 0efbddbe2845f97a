"""Progress bars, on standard error."""

import sys
from typing import Any


def progress_bar(title: str, total: int, unit: str = " files", **options: Any) -> Any:
    from tqdm import tqdm

    # A cluster job's log is no terminal, and should stay short.
    seconds = 0.1 if sys.stderr.isatty() else 60
    return tqdm(desc=title, total=total, unit=unit, mininterval=seconds, maxinterval=60, **options)


class SlowProgress:
    """A bar of bytes that appears only once the work has taken a few seconds."""

    def __init__(self, title: str, total_bytes: int) -> None:
        self._bar = progress_bar(title, total_bytes, unit="B", unit_scale=True, delay=3)

    def __enter__(self) -> "SlowProgress":
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.close()

    def reach(self, done_bytes: int) -> None:
        self._bar.update(max(0, done_bytes - self._bar.n))
