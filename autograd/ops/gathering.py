"""Reading, writing and adding at an index: the ops of `core/indexing.py`, under the names that users call."""

from __future__ import annotations

import functools

from autograd.core.indexing import ALL, ARRAY, SAME, Pattern, adding, reading, reading_flat, writing

gather, index_select, take_along_dim = map(reading, ("gather", "index_select", "take_along_dim"))
take_flat = reading_flat("take")
scatter_over, index_copy, index_fill = map(writing, ("scatter", "index_copy", "index_fill"))
scatter_add, index_add, index_put_add = map(adding, ("scatter_add", "index_add", "index_put"))


@functools.cache
def slices_along(dim: int, ndim: int) -> Pattern:
    """The pattern in which an index array names whole slices along `dim`."""
    return tuple(ARRAY if d == dim else ALL for d in range(ndim))


@functools.cache
def elements_along(dim: int, ndim: int) -> Pattern:
    """The pattern in which an index array names single elements, each in its own line along `dim`."""
    return tuple(ARRAY if d == dim else SAME for d in range(ndim))
