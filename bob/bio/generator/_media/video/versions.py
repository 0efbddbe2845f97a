"""What decides a video's frames, beside the file and our own code."""

import av

DECODER_VERSIONS = [av.__version__, *(av.library_versions[name] for name in ("libavcodec", "libavformat"))]
