"""Progress bars, on standard error."""

import sys
from typing import Any


def progress_bar(title: str, files: int, **options: Any) -> Any:
    from tqdm import tqdm

    # A cluster job's log is no terminal, and should stay short.
    seconds = 0.1 if sys.stderr.isatty() else 60
    return tqdm(desc=title, total=files, unit=" files", mininterval=seconds, maxinterval=60, **options)
