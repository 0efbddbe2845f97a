"""Pure arithmetic: which records are read, by whom, in what order. No I/O."""
