"""The job that a command works on."""

from typing import Any

from .._stream.job import Arguments, Job
from .._stream.options import OPTION_NAMES, Options


def whole_data(variables: dict[str, Any], **overrides: Any) -> Job:
    """Every record, from the files themselves, whatever the config says of order, ranks and caching.

    The job is not probed yet.
    """
    options = {name: value for name, value in variables.items() if name in OPTION_NAMES}
    Options(**options)  # Training would stumble over a mistake in the options that are overridden here.
    overrides = {"shuffle": False, "shard": None, "cache": None, "on_error": "skip", "processes": 0, **overrides}
    if overrides["cache"] is None:
        # The commands report labels. Only a cache has a use for the option: it stores the records' places too.
        overrides.setdefault("record_to_target", None)
    arguments = Arguments.checked(**{name: value for name, value in variables.items() if name not in OPTION_NAMES})
    job = Job.of(arguments, Options(**{**options, **overrides}))
    if overrides["cache"] is not None and job.cache is None:
        raise ValueError("There is nothing to cache, because this loader gives other data in each epoch.")
    return job
