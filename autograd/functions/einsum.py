"""Einstein summation, as a series of batched matrix products.

Which ops to run depends only on the subscripts and the shapes, so it is worked out once for each.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd import ops
from autograd.core import Op, OpError, as_tensor
from autograd.functions import reductions
from autograd.functions.shapes import diagonal

if TYPE_CHECKING:
    from autograd._tensor import Tensor

Shape = tuple[int, ...]
Recipe = Callable[[Sequence["Tensor"]], "Tensor"]  # makes a tensor from the operands


class Term(NamedTuple):
    """A tensor to be made, with a label for each dimension. Those under an ellipsis count back from -1."""

    make: Recipe
    labels: list[Any]
    shape: Shape

    @property
    def sizes(self) -> dict[Any, int]:
        """The size for each label."""
        return dict(zip(self.labels, self.shape, strict=True))

    def then(self, function: Callable[..., Tensor], labels: list[Any], /, **settings: Any) -> Term:
        """The term that `function` makes of this one, which has some of its labels."""
        make, sizes = self.make, self.sizes
        shape = tuple(sizes[label] for label in labels)
        return Term(lambda operands: function(make(operands), **settings), labels, shape)


def operand_terms(labels: Sequence[list[Any]], shapes: Sequence[Shape]) -> list[Term]:
    """A term for each operand."""
    return [Term(operator.itemgetter(i), *pair) for i, pair in enumerate(zip(labels, shapes, strict=True))]


def einsum(*args: Any) -> Tensor:
    """Sum products of elements as an equation says: `einsum("ij,jk->ik", a, b)` is `a @ b`.

    `...` stands for dimensions that broadcast. With no `->`, the result has the letters that occur once, in
    alphabetical order. The form `einsum(a, [0, 1], b, [1, 2], [0, 2])` works too.
    """
    if len(args) < 2:
        raise OpError("einsum needs an equation and at least one operand")
    equation: Any = args[0]
    if isinstance(equation, str):
        operands = args[1] if len(args) == 2 and _holds_tensors(args[1]) else args[1:]
    else:
        operands = args[:-1:2]
        equation = tuple(map(tuple, args[1::2])), tuple(args[-1]) if len(args) % 2 else None
    tensors = [as_tensor(x) for x in operands]
    return _recipe(equation, *[x.shape for x in tensors])(tensors)


@functools.lru_cache(1024)
def _recipe(equation: Any, *shapes: Shape) -> Recipe:
    inputs, output = _parse(equation) if isinstance(equation, str) else equation
    try:
        if len(inputs) != len(shapes):
            raise ValueError(f"the equation has {len(inputs)} operands")
        terms = operand_terms(list(map(_labels, inputs, map(len, shapes))), shapes)
        result = _result_labels(terms, output)
        _check_sizes(terms)
    except ValueError as error:
        raise OpError(f"einsum of shapes {', '.join(map(str, shapes))}: {error}") from None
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
    counts = Counter(label for term in terms for label in term.labels)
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
    for _, labels, shape in terms:
        for label, size in zip(labels, shape, strict=True):
            if size != shape[labels.index(label)] or (size != 1 and sizes.setdefault(label, size) != size):
                raise ValueError(f"the sizes of subscript {label!r} differ")


def contract(terms: Sequence[Term], result: Sequence[Any]) -> Recipe:
    """How to multiply the terms, and sum over every label that is not in `result`."""
    if len(terms) == 1 and terms[0].labels == list(result):  # still a view, and not the operand itself
        return terms[0].then(ops.permute.apply, list(result), dims=tuple(range(len(result)))).make
    terms = list(map(_without_repeats, terms))
    while len(terms) > 1:
        # Greedily, the pair whose product has the fewest elements.
        i, j = min(itertools.combinations(range(len(terms)), 2), key=lambda pair: _cost(terms, pair, result))
        product = _product(terms[i], terms[j], _needed(terms, (i, j), result))
        terms = [product, *(term for k, term in enumerate(terms) if k not in (i, j))]
    return _permuted(_summed(terms[0], result), list(result)).make


def _permuted(term: Term, labels: list[Any]) -> Term:
    dims = tuple(map(term.labels.index, labels))
    return term if labels == term.labels else term.then(ops.permute.apply, labels, dims=dims)


def _reshaped(make: Recipe, old: Shape, new: Shape) -> Recipe:
    return make if old == new else lambda operands: ops.reshape.apply(make(operands), shape=new)


def _without_repeats(term: Term) -> Term:
    for i, label in enumerate(term.labels):
        if (first := term.labels.index(label)) < i:
            others = [other for d, other in enumerate(term.labels) if d not in (first, i)]
            return _without_repeats(term.then(diagonal, [*others, label], dim1=first, dim2=i))
    return term


def _needed(terms: Sequence[Term], pair: Collection[int], result: Sequence[Any]) -> set[Any]:
    return set(result).union(*(term.labels for k, term in enumerate(terms) if k not in pair))


def _cost(terms: Sequence[Term], pair: tuple[int, int], result: Sequence[Any]) -> int:
    sizes = terms[pair[0]].sizes | terms[pair[1]].sizes
    return math.prod(sizes[label] for label in sizes.keys() & _needed(terms, pair, result))


def _summed(term: Term, needed: Collection[Any]) -> Term:
    dims = tuple(d for d, label in enumerate(term.labels) if label not in needed)
    kept = [label for label in term.labels if label in needed]
    return term.then(reductions.sum, kept, dim=dims) if dims else term


def _without_broadcasts(term: Term, other: Term) -> Term:
    """Drop each dimension of size 1 for whose label the other term has another size."""
    kept = {label: size for label, size in term.sizes.items() if not size == 1 != other.sizes.get(label, 1)}
    shape = tuple(kept.values())
    return Term(_reshaped(term.make, term.shape, shape), list(kept), shape)


def _product(left: Term, right: Term, needed: set[Any]) -> Term:
    left, right = _without_broadcasts(left, right), _without_broadcasts(right, left)
    left, right = _summed(left, needed.union(right.labels)), _summed(right, needed.union(left.labels))
    sizes = left.sizes | right.sizes
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]

    def shape_of(*groups: list[Any]) -> Shape:
        """The batch, then a dimension for each group of labels."""
        return (
            *map(sizes.__getitem__, batch),
            *(math.prod(map(sizes.__getitem__, group)) for group in groups),
        )

    def grouped(term: Term, *groups: list[Any]) -> Recipe:
        term = _permuted(term, sum(groups, batch))
        return _reshaped(term.make, term.shape, shape_of(*groups))

    multiply: Op
    if rows or columns:
        multiply, shape = ops.matmul if inner else ops.mul, shape_of(rows, columns)
        x, y = grouped(left, rows, inner), grouped(right, inner, columns)
    else:
        multiply, shape, groups = ops.vecdot if inner else ops.mul, shape_of(), [inner] * bool(inner)
        x, y = grouped(left, *groups), grouped(right, *groups)
    labels = batch + rows + columns
    full = tuple(sizes[label] for label in labels)
    return Term(
        _reshaped(lambda operands: multiply.apply(x(operands), y(operands)), shape, full), labels, full
    )
