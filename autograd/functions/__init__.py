"""The public functions on tensors, with PyTorch's names and arguments.

Each checks its arguments and applies records from `autograd.ops`, or other functions. Wherever one takes a
tensor, it also takes a NumPy array or a list. Most are `Tensor`'s methods as well.
"""
