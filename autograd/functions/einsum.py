"""Einstein summation, as a series of batched matrix products."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import OpError, as_tensor
from autograd.functions.shapes import diagonal, permute, reshape, squeeze

if TYPE_CHECKING:
    from autograd._tensor import Tensor

# A tensor, and a label for each dimension. Those under an ellipsis count back from -1, as they broadcast.
Term = tuple["Tensor", list[Any]]


def einsum(*args: Any) -> Tensor:
    """Sum products of elements as an equation says: `einsum("ij,jk->ik", a, b)` is `a @ b`.

    `...` stands for dimensions that broadcast. With no `->`, the result has the letters that occur once, in
    alphabetical order. The form `einsum(a, [0, 1], b, [1, 2], [0, 2])` works too.
    """
    if len(args) < 2:
        raise OpError("einsum needs an equation and at least one operand")
    inputs: Sequence[Any]
    if isinstance(args[0], str):
        operands = args[1] if len(args) == 2 and _holds_tensors(args[1]) else args[1:]
        inputs, output = _parse(args[0])
    else:
        operands, inputs, output = args[:-1:2], args[1::2], args[-1] if len(args) % 2 else None
    tensors = [as_tensor(x) for x in operands]
    try:
        if len(inputs) != len(tensors):
            raise ValueError(f"the equation has {len(inputs)} operands")
        terms = [(x, _labels(given, x.ndim)) for x, given in zip(tensors, inputs, strict=True)]
        result = _result_labels(terms, output)
        _check_sizes(terms)
    except ValueError as error:
        raise OpError(f"einsum of shapes {', '.join(str(x.shape) for x in tensors)}: {error}") from None
    return contract(terms, result)


def _holds_tensors(operand: Any) -> bool:
    return isinstance(operand, (list, tuple)) and all(hasattr(x, "shape") for x in operand)


def _parse(equation: str) -> tuple[list[list[Any]], list[Any] | None]:
    def subscripts(text: str) -> list[Any]:
        if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text):
            raise OpError(f"einsum: {text!r} in {equation!r} must be letters, with at most one '...'")
        return [... if letter == "." else letter for letter in text.replace("...", ".")]

    inputs, arrow, output = equation.replace(" ", "").partition("->")
    return [subscripts(text) for text in inputs.split(",")], subscripts(output) if arrow else None


def _expanded(subscripts: Sequence[Any], hidden: int) -> list[Any]:
    return [label for given in subscripts for label in (range(-hidden, 0) if given is ... else [given])]


def _labels(subscripts: Sequence[Any], ndim: int) -> list[Any]:
    labels = _expanded(subscripts, ndim + 1 - len(subscripts))
    if len(labels) != ndim:
        raise ValueError(f"{len(labels)} subscripts do not fit an operand of {ndim} dimensions")
    return labels


def _result_labels(terms: Sequence[Term], output: Sequence[Any] | None) -> list[Any]:
    counts = Counter(label for _, labels in terms for label in labels)
    hidden = [label for label in counts if isinstance(label, int) and label < 0]
    if output is None:
        output = [..., *sorted(label for label, n in counts.items() if n == 1 and label not in hidden)]
    result = _expanded(output, len(hidden))
    for label in result:
        if label not in counts or result.count(label) > 1:
            raise ValueError(
                f"the output subscript {label!r} must occur in an operand, and once in the output"
            )
    return result


def _check_sizes(terms: Sequence[Term]) -> None:
    sizes: dict[Any, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            if size != x.shape[labels.index(label)] or (size != 1 and sizes.setdefault(label, size) != size):
                raise ValueError(f"the sizes of subscript {label!r} differ")


def contract(terms: Sequence[Term], result: Sequence[Any]) -> Tensor:
    """Multiply labelled tensors, and sum over every label that is not in `result`."""
    terms = [_without_repeats(*term) for term in terms]
    while len(terms) > 1:
        # Greedily, the pair whose product has the fewest elements.
        i, j = min(itertools.combinations(range(len(terms)), 2), key=lambda pair: _cost(terms, pair, result))
        product = _product(terms[i], terms[j], _needed(terms, (i, j), result))
        terms = [product, *(term for k, term in enumerate(terms) if k not in (i, j))]
    x, labels = _summed(terms[0], result)
    return permute(x, [labels.index(label) for label in result])


def _without_repeats(x: Tensor, labels: list[Any]) -> Term:
    for i, label in enumerate(labels):
        if label in labels[:i]:
            first = labels.index(label)
            others = [other for d, other in enumerate(labels) if d not in (first, i)]
            return _without_repeats(diagonal(x, 0, first, i), [*others, label])
    return x, labels


def _needed(terms: Sequence[Term], pair: Collection[int], result: Sequence[Any]) -> set[Any]:
    return set(result).union(*(labels for k, (_, labels) in enumerate(terms) if k not in pair))


def _cost(terms: Sequence[Term], pair: Collection[int], result: Sequence[Any]) -> int:
    sizes = {label: size for k in pair for size, label in zip(terms[k][0].shape, terms[k][1], strict=True)}
    return math.prod(sizes[label] for label in sizes.keys() & _needed(terms, pair, result))


def _summed(term: Term, needed: Collection[Any]) -> Term:
    x, labels = term
    dims = [d for d, label in enumerate(labels) if label not in needed]
    return x.sum(dims) if dims else x, [label for label in labels if label in needed]


def _without_broadcasts(term: Term, other: Term) -> Term:
    """Drop each dimension of size 1 for whose label the other term has another size."""
    (x, labels), sizes = term, dict(zip(other[1], other[0].shape, strict=True))
    dims = [d for d, label in enumerate(labels) if x.shape[d] == 1 != sizes.get(label, 1)]
    return squeeze(x, dims) if dims else x, [label for d, label in enumerate(labels) if d not in dims]


def _product(left: Term, right: Term, needed: set[Any]) -> Term:
    left, right = _without_broadcasts(left, right), _without_broadcasts(right, left)
    (x, of_x), (y, of_y) = _summed(left, needed.union(right[1])), _summed(right, needed.union(left[1]))
    sizes = dict(zip(of_x + of_y, x.shape + y.shape, strict=True))
    batch = [label for label in of_x if label in of_y and label in needed]
    inner = [label for label in of_x if label not in needed]
    rows, columns = (
        [label for label in of_x if label not in of_y],
        [label for label in of_y if label not in of_x],
    )

    def matrices(z: Tensor, labels: list[Any], first: list[Any], second: list[Any]) -> Tensor:
        z = permute(z, [labels.index(label) for label in batch + first + second])
        return reshape(
            z,
            *z.shape[: len(batch)],
            *[math.prod(sizes[label] for label in group) for group in (first, second)],
        )

    multiply = ops.matmul if inner else ops.mul
    product = multiply.apply(matrices(x, of_x, rows, inner), matrices(y, of_y, inner, columns))
    labels = batch + rows + columns
    return reshape(product, [sizes[label] for label in labels]), labels
