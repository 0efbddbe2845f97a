"""Errors, nested arrays and the other pieces that every layer shares."""
