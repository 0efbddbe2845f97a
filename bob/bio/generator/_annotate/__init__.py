"""Finds faces once, and writes them as Bob's annotation files."""
