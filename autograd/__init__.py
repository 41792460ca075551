"""An autograd engine for scalars and tensors, spelled like PyTorch."""

from autograd._tensor import Tensor
