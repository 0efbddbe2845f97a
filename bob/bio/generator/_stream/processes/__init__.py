"""Reading and transforming in worker processes, which write records straight into batches in shared memory."""
