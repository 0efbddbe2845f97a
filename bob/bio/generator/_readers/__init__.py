"""Readers: each turns a file into numbered records."""
