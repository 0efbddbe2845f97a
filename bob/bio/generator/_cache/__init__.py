"""The cache: a reader around a reader."""
