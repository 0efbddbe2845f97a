"""Videos as numbered frames: indexing, seeking, decoding, and noticing damage."""
