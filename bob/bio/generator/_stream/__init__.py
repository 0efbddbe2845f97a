"""Runs a plan: threads, the memory bound, the error policy, batches."""
