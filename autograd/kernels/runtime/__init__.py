"""What every kernel stands on: threads, memory, compilation and its cache."""
