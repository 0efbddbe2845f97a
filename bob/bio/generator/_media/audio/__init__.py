"""Decoders of sound. `opening.open_sound` chooses one by a file's content."""
