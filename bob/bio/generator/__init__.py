"""Biometric databases as a stream of ``(data, label, key)``, for any training framework.

The adapters are in `bob.bio.generator.tensorflow` and `bob.bio.generator.torch`.
"""

import lazy_loader

# The names are in `__init__.pyi`. They load on first use, because `bob` imports each subcommand's package as it starts.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
