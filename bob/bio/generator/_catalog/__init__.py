"""Databases, files and labels. The only layer that knows Bob's quirks."""
