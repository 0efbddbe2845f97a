"""Bytes to arrays: indexing, decoding, cropping."""
