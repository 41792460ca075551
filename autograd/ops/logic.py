"""Comparisons, tests and bitwise ops. They have no rules, and so no gradient."""

from typing import Any

import numpy as np

from autograd.core import Op, elementwise
from autograd.core.facts import COMPARISON, Facts, Infix

eq = elementwise("eq", np.equal, facts=Facts(infix=Infix(" == ", " = ", COMPARISON)))
ne = elementwise("ne", np.not_equal, facts=Facts(infix=Infix(" != ", " ≠ ", COMPARISON)))
lt = elementwise("lt", np.less, facts=Facts(infix=Infix(" < ", " < ", COMPARISON)))
le = elementwise("le", np.less_equal, facts=Facts(infix=Infix(" <= ", " ≤ ", COMPARISON)))
gt = elementwise("gt", np.greater, facts=Facts(infix=Infix(" > ", " > ", COMPARISON)))
ge = elementwise("ge", np.greater_equal, facts=Facts(infix=Infix(" >= ", " ≥ ", COMPARISON)))


def _isclose(x: Any, y: Any, *, rtol: float, atol: float, equal_nan: bool) -> Any:
    near = (np.abs(x * 1.0 - y) <= atol + rtol * np.abs(y)) & np.isfinite(y) | (x == y)
    return near | (np.isnan(x) & np.isnan(y)) if equal_nan else near


isclose = elementwise("isclose", _isclose)

isnan = elementwise("isnan", np.isnan)
isinf = elementwise("isinf", np.isinf)
isfinite = elementwise("isfinite", np.isfinite)


def _on_truths(ufunc: np.ufunc) -> Op:
    def forward(*operands: np.ndarray) -> np.ndarray:
        if any(x is None for x in operands):  # NumPy would give an array of objects
            raise TypeError("it takes tensors or numbers, not None")
        return ufunc(*operands)

    return elementwise(ufunc.__name__, forward, inputs=("x", "y")[: ufunc.nin])


logical_and = _on_truths(np.logical_and)
logical_or = _on_truths(np.logical_or)
logical_xor = _on_truths(np.logical_xor)
logical_not = _on_truths(np.logical_not)


def _on_bits(name: str, ufunc: np.ufunc) -> Op:
    def forward(*operands: np.ndarray) -> np.ndarray:
        if np.result_type(*operands).kind == "f":
            raise TypeError("it takes integers or bools, not floats")
        return ufunc(*operands)

    return elementwise(name, forward, inputs=("x", "y")[: ufunc.nin])


bitwise_and = _on_bits("bitwise_and", np.bitwise_and)
bitwise_or = _on_bits("bitwise_or", np.bitwise_or)
bitwise_xor = _on_bits("bitwise_xor", np.bitwise_xor)
bitwise_not = _on_bits("bitwise_not", np.invert)
bitwise_left_shift = _on_bits("bitwise_left_shift", np.left_shift)
bitwise_right_shift = _on_bits("bitwise_right_shift", np.right_shift)
