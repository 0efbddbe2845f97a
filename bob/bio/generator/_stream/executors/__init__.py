"""Executors run a pass's tasks: inline, on threads, or in processes. They know nothing of files or orders."""
