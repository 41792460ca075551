"""Between complex numbers and their parts.

A loss is real. Its gradient by z = x + iy is ∂loss/∂x + i ∂loss/∂y, as in PyTorch: the two real gradients,
packed as z is. So `z -= lr * z.grad` descends. These ops are not holomorphic, and their rules follow from
that definition. `complex_forms.py` says what all the others do.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.dtypes import complex_of, real_of
from autograd.core.primitives import in_c_order, mul, where
from autograd.kernels.dispatch import Dispatcher, Plan, composed, no_plan
from autograd.ops.arithmetic import hypot
from autograd.ops.products import transposed
from autograd.ops.transcendental import atan2, cos, real, sin


def _as_complex(x: np.ndarray) -> np.ndarray:
    *steps, last = x.strides
    if last != x.itemsize or math.gcd(*steps) % (2 * last):
        x = in_c_order(x)
    return x.view(complex_of(x.dtype))[..., 0]


def _reinterpreting(name: str, reference: Callable[..., Any], inverse: Callable[..., Any]) -> Op:
    op: Op = Op(name, reference, inverse, kind=Kind.LINEAR, view=True, batch=lambda _, x: op(x))
    op.takes_complex = op.reinterprets = True
    return op


# A last dimension of two holds the real and the imaginary part.
view_as_real: Op = _reinterpreting(
    "view_as_real", lambda x: x[..., None].view(real_of(x.dtype)), lambda grad: view_as_complex(grad)
)
view_as_complex: Op = _reinterpreting("view_as_complex", _as_complex, lambda grad: view_as_real(grad))


def parts(z: Any) -> tuple[Any, Any]:
    """Views of the real and the imaginary part."""
    if type(z) is np.ndarray:
        return z.real, z.imag
    pairs = view_as_real(z)
    return pairs[..., 0], pairs[..., 1]


def giving_parts(formula: Callable[..., tuple[Any, Any]]) -> Callable[..., np.ndarray]:
    """A complex function of real arrays, from the formula of its parts. It gets a kernel like a real one."""

    @Dispatcher
    def pairs(*operands: Any) -> Any:
        x, y = formula(*operands)
        shape = x.shape if x.shape == y.shape else np.broadcast_shapes(x.shape, y.shape)
        out = np.empty_like(x, order="C", shape=(*shape, 2))
        out[..., 0], out[..., 1] = x, y
        return out

    return lambda *operands: _as_complex(pairs(*operands))


def _elementwise(name: str, reference: Callable[..., Any], rule: Callable[..., Any], **options: Any) -> Op:
    """With a joint rule, forward mode does not take the rule for its own transpose."""
    return Op(name, composed(reference), joint=rule, kind=Kind.ELEMENTWISE, **options)


_from_parts = giving_parts(lambda x, y: (x, y))
_from_polar = giving_parts(lambda length, turn: (length * np.cos(turn), length * np.sin(turn)))
_UNARY: dict[str, Any] = {"inputs": ["x"], "takes_complex": True}

from_parts = _elementwise("complex", _from_parts, lambda grad, wanted: parts(grad), inputs=("x", "y"))


def _polar_rule(grad: Any, wanted: list[bool], length: Any, turn: Any) -> list[Any]:
    (to_x, to_y), x, y = parts(grad), cos(turn), sin(turn)
    return [to_x * x + to_y * y, (to_y * x - to_x * y) * length]


polar = _elementwise("polar", _from_polar, _polar_rule, inputs=("length", "turn"))
conj: Op = Op(
    "conj",
    np.conjugate,
    lambda grad: conj(grad),
    plan=no_plan,
    kind=Kind.LINEAR,
    batch=lambda _, x: conj(x),
    **_UNARY,
)


def conjugated(x: Any) -> Any:
    """The complex conjugate. A real `x` is its own."""
    return conj(x) if x.dtype.kind == "c" else x


def adjoint(x: Any) -> Any:
    """The conjugate transpose of each matrix."""
    return transposed(conjugated(x))


_sums_of_parts = Dispatcher(lambda a, b, c, d: (np.sum(a * c + b * d), np.sum(a * d - b * c)))


def _plan_vdot(x: np.ndarray, y: np.ndarray) -> Plan:
    return lambda x, y: np.array(complex(*_sums_of_parts(*parts(x), *parts(y))), x.dtype)


# Of two complex vectors. It never stores a conjugate, as `conj` and then `matmul` would four times.
vdot: Op = Op(
    "vdot",
    lambda x, y: np.add.reduce(np.conjugate(x) * y),
    lambda grad, y: mul(conj(grad), y),
    lambda grad, x: mul(grad, x),
    kind=Kind.MULTILINEAR,
    batch=lambda batched, x, y: (conj(x) * y).sum(-1),
    plan=no_plan,
    takes_complex=True,
)
vdot.forward.complex_planner = _plan_vdot


def _over(x: Any, length: Any) -> Any:
    """`x / length`, and 0 at the origin, where a direction has no meaning."""
    return x / where(length == 0, math.inf, length)


def _modulus_rule(grad: Any, wanted: list[bool], x: Any, out: Any) -> list[Any]:
    return [from_parts(*[grad * _over(part, out) for part in parts(x)])]


def _turning(grad: Any, x: Any) -> Any:
    """The gradient by `x`, from that by its angle."""
    length = modulus(x)
    scale, (across, up) = _over(grad, length), [_over(part, length) for part in parts(x)]
    return from_parts(-scale * up, scale * across)


def _direction_rule(grad: Any, wanted: list[bool], x: Any, out: Any) -> list[Any]:
    return [_turning(parts(grad * conj(out))[1], x)]


_unit = giving_parts(lambda x, y: (_over(x, length := hypot(x, y)), _over(y, length)))

modulus: Op = _elementwise("abs", lambda x: hypot(*parts(x)), _modulus_rule, **_UNARY)
angle = _elementwise(
    "angle", lambda x: atan2(*parts(x)[::-1]), lambda grad, wanted, x: [_turning(grad, x)], **_UNARY
)
direction = _elementwise("sgn", lambda x: _unit(*parts(x)), _direction_rule, **_UNARY)
angle_of_real = real(
    "angle",
    lambda x: np.where(x < 0, x.dtype.type(np.pi), np.where(x != x, x, 0)),
    lambda grad: where(False, grad, 0),
)
