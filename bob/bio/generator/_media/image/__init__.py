"""The decoders of still images: one module for each format that needs more than a call to Pillow."""
