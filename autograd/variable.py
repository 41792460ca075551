"""`Variable`, from before PyTorch's tensors had gradients of their own."""

from typing import Any

from autograd._tensor import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """`data.detach().requires_grad_(requires_grad)`. Every tensor is an instance."""

    def __new__(cls, data: Any = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"a Variable is made from a tensor, not from {type(data).__name__}")
        return (Tensor() if data is None else data.detach()).requires_grad_(requires_grad)
