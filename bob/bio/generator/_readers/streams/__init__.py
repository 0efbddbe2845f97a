"""`LoadStreams`: a reader made of readers, which keeps the streams of a capture in step."""
