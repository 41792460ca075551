"""Running a program that was written for PyTorch, with no edit: what `numbagrad run` sets up."""
