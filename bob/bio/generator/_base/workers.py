"""Whether this process is one of our own workers, where no training loop runs beside us."""

_is_ours = False


def is_our_worker() -> bool:
    return _is_ours


def become_our_worker() -> None:
    global _is_ours
    _is_ours = True
