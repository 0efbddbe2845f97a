"""WSQ, the FBI's format for fingerprints, through the Pillow plugin that wraps NIST's decoder."""

import io

import numpy as np

from ..._base.errors import needs_extra
from ..._base.locks import ProcessLock
from ..limits import check_picture_size
from .common import Decoded, Request, damaged

# NIST's decoder keeps its tables in global variables.
_decoder_lock = ProcessLock()


def decode(encoded: bytes, request: Request) -> Decoded:
    with needs_extra("wsq", "wsq"):
        import wsq

    try:
        image = wsq.WsqImagePlugin.WsqImageFile(io.BytesIO(encoded))
    except (OSError, SyntaxError, NameError) as error:  # The plugin raises a NameError if it finds no frame header.
        raise damaged("its header cannot be read") from error
    check_picture_size(image.height, image.width)
    try:
        with _decoder_lock:
            return Decoded(np.array(image))
    except MemoryError:
        raise
    except Exception as error:  # The plugin raises plain exceptions.
        raise damaged(error) from error
