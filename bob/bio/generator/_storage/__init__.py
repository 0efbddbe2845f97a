"""Where bytes lie: the blobs that are read, and the index folder that keeps what was learnt about them."""
