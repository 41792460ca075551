"""The fields of `Tensor` and `Value` that the engine works on. Their methods are in the layers above."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd.core.dtypes import float64, to_array
from autograd.core.modes import setting
from autograd.core.node import Listener, Node
from autograd.core.views.strides import copy_strides
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime.taping import current_tape, refuse, tapes

if TYPE_CHECKING:
    from autograd._tensor import Tensor
    from autograd.core.op import Op
    from autograd.core.value_op import ValueOp

NUMBERS = (float, int, np.floating, np.integer, np.bool_)
copied = Dispatcher(lambda x, *, order="K": x.copy(order))


class Memory:
    """What is known about a block of memory. All the tensors that share the block share this."""

    writes = 0  # a view that has seen fewer replays its steps
    version = 0  # the writes that spoil a saved value: all but those through `.data`
    shared = False  # something other than a view sees the block, so a write must land in this very block
    exported = False  # NumPy code holds the block, so it must stay where it is
    # The tensors that would have to move with a block that is not in C order, by id.
    holders: weakref.WeakValueDictionary[int, TensorBase] | None = None
    left_by: Any = None  # what each tensor was before `.data =` moved it to another block, by id
    borrowed = False  # its owner may change it unseen, so backward must keep a copy


# One of the view ops that lead from a base to a view: the op, its settings, and the step before or None.
Step = tuple["Op", dict[str, Any], Any]
_MOST_STEPS = 16


class View(NamedTuple):
    """A view is its base and the steps that made it, not strides: NumPy may have had to copy."""

    base: Tensor
    last_step: Step
    writes_seen: int
    rearrangements_seen: int
    base_node: Node | ValueBase | None  # the base's place in the graph, which the view's own node comes from

    def steps(self) -> list[Step]:
        """The steps, from the base on."""
        steps: list[Step] = [self.last_step]
        while steps[-1][2] is not None:
            steps.append(steps[-1][2])
        return steps[::-1]

    def replay(self, source: Any) -> Any:
        """Take the same steps from another array or tensor of the base's shape."""
        for op, settings, _ in self.steps():
            source = op(source, **settings)
        return source

    def reinterprets(self) -> bool:
        """Whether a step reads the bytes as another dtype, as that to a complex tensor's real part does."""
        step = self.last_step
        while step is not None and not step[0].reinterprets:
            step = step[2]
        return step is not None

    def shortened(self) -> View:
        """The same view. If it has many steps they are merged, or a chain of views would be quadratic."""
        if len(self.steps()) < _MOST_STEPS or self.reinterprets():
            return self
        from autograd.core.views.chains import as_one_step  # it is made of ops, which are made of this

        return self._replace(last_step=as_one_step(self))


class TensorBase:
    """An array, and the node that its gradient goes to."""

    _data: Any  # an array or, in a transform's box, a tensor of a lower level
    _node: Any  # None unless it requires grad
    _memory: Memory
    _view: View | None
    _level: Any  # None unless it is a box

    _tangent: Any = None  # in a box of forward mode
    _leaf: Node | None = None  # outlasts `requires_grad_(False)`, and so do its hooks
    _grad: Any = None
    _unchecked = False  # made by `.data`
    _retains_grad = False
    _detached_from: weakref.ref[TensorBase] | None = None  # if `detach` had to copy a box
    _rearranged: tuple[Any, ...] = ()  # the inverse of each `t_()` and the like, for views from before it
    _reordered = False  # in PyTorch its dimensions might not lie in C order; see `views/strides.py`
    _strides: tuple[int, ...] | None = None  # of a base that is reordered

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return self._data.shape if self._level is None else self._level.shape_of(self)

    @property
    def dtype(self) -> np.dtype:
        """The type of the elements."""
        return self._data.dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)


class ValueBase:
    """A float that is its own node: it has the fields of `Node` too.

    Its first two inputs lie in slots of their own, since a tuple costs the garbage collector more than an op
    costs to compute.
    """

    __slots__ = (
        *("__weakref__", "data", "grad", "name", "number", "passed", "pending", "listeners"),
        *("value_op", "parent0", "parent1", "x0", "x1", "more", "out"),
    )

    data: float
    grad: Any
    name: str | None
    number: int
    passed: object  # False, or the latest backward pass that came through
    pending: Any  # during that pass, the gradient so far
    listeners: tuple[Listener, ...]

    value_op: ValueOp | None  # None for a leaf, which has none of the fields below
    parent0: ValueBase | None
    parent1: ValueBase | None
    x0: float | None  # the inputs' numbers, as they were
    x1: float | None
    more: tuple[tuple[ValueBase | None, float | None], ...]  # the parent and number of each further input
    out: float

    shape: tuple[int, ...] = ()
    ndim = 0
    dtype = float64
    _reordered = False

    @property
    def op(self) -> Any:
        """The record of the op that made it, or None."""
        return self.value_op and self.value_op.record

    @property
    def parents(self) -> tuple[Any, ...]:
        """For each input of that op, the `Value` that wants a gradient, or None."""
        if self.value_op is None:
            return ()
        return (self.parent0, self.parent1, *[parent for parent, _ in self.more])[: self.value_op.arity]

    @property
    def saved(self) -> dict[str, Any]:
        """What the op's rules may need."""
        if self.value_op is None:
            return {}
        inputs = [self.x0, self.x1, *[x for _, x in self.more]][: self.value_op.arity]
        return self.value_op.saved([x if x is None else np.float64(x) for x in (*inputs, self.out)])


class classes:
    """The classes that ops return. `Tensor` and `Value` enter themselves here."""

    tensor: Any = TensorBase
    value: Any = ValueBase


_new = object.__new__


def wrap(data: Any, node: Any = None, memory: Memory | None = None, level: Any = None) -> Tensor:
    """A tensor around an array, with no copy and no checks."""
    tensor = _new(classes.tensor)
    tensor._data = data
    tensor._node = node
    tensor._memory = memory or Memory()
    tensor._view = None
    tensor._level = level
    return tensor


def array_of_number(number: object, dtype: np.dtype) -> np.ndarray:
    """A number as an array. In a call that is being compiled, the number may vary."""
    if tapes and (tape := current_tape()):
        return tape.array_of_number(number, dtype)
    return np.array(number, dtype)


def borrow(array: np.ndarray, node: Node | None = None) -> Tensor:
    """A tensor around an array that someone else may change."""
    tensor = wrap(array, node)
    tensor._memory.shared = tensor._memory.exported = tensor._memory.borrowed = True
    return tensor


def as_tensor(data: Any) -> Tensor:
    """A tensor as it is, and a `Value`, array, list or number as a tensor, with no copy."""
    if isinstance(data, TensorBase):
        return data  # type: ignore[return-value]
    if isinstance(data, ValueBase):
        refuse("it mixes Values and tensors", "use tensors")
        return wrap(np.array(data.data), data if data.number else None)
    return borrow(to_array(data))


def is_sparse(x: object) -> bool:
    """Whether it is a tensor of any sparse layout. Such a one is a box: see `autograd/sparse/tensor.py`."""
    return isinstance(x, TensorBase) and hasattr(x._level, "coordinates")


def become(tensor: TensorBase, other: TensorBase) -> None:
    """Make `tensor` the same array and the same place in the graph as `other`."""
    tensor._data, tensor._memory, tensor._level = other._data, other._memory, other._level
    if other._level is not None:
        tensor._tangent = other._tangent
    if other._memory.holders is not None:
        other._memory.holders[id(tensor)] = tensor
    set_node(tensor, other._node)


def snapshot(tensor: TensorBase) -> Tensor:
    """The tensor as it stands now, safe from being rebound later. It shares the memory."""
    twin = wrap(None)
    become(twin, current(tensor))
    if tensor._reordered:
        copy_strides(twin, tensor)
    return twin


def current(tensor: TensorBase) -> Tensor:
    """The tensor itself. If it is a view of a base that was written to, it has replayed its steps."""
    view = tensor._view
    if view is not None and view.writes_seen != tensor._memory.writes:
        with setting("grad_enabled", True):
            source = _source_of(view, tensor._memory)
            for undo in reversed(source._rearranged[view.rearrangements_seen :]):
                source = undo(source)
            fresh = view.replay(source)
        if fresh._level is None and tensor._node is not None and source._node is view.base_node:
            fresh._node = tensor._node  # only the values changed, so its hooks and its users stay with it
        become(tensor, fresh)
        tensor._view = fresh._view
    return tensor  # type: ignore[return-value]


def leave_memory(base: TensorBase) -> None:
    """The base is about to move to another block. Its views stay, and become views of what it was."""
    memory = base._memory
    memory.left_by = memory.left_by or {}
    node = None if base._node is None else weakref.ref(base._node)  # which may hold the memory
    memory.left_by[id(base)] = (base._data, node, base._rearranged, base._strides)
    memory.shared = True
    memory.writes += 1


def _source_of(view: View, memory: Memory) -> Tensor:
    if view.base._memory is memory or id(view.base) not in (memory.left_by or ()):
        return view.base
    array, node, rearranged, strides = memory.left_by[id(view.base)]
    former = wrap(array, node and node(), memory)
    former._leaf, former._rearranged = view.base._leaf, rearranged
    former._strides, former._reordered = strides, strides is not None
    note_sharing(former, former)
    return former


def array_of(tensor: TensorBase) -> np.ndarray:
    """The tensor's array, to read."""
    if tapes and (tape := current_tape()) and tape.varies(tensor):
        tape.refuse(
            "it reads a tensor's values, as item(), numpy() and indexing by a mask do",
            "return the tensor, or use ag.where",
        )
    while current(tensor)._level is not None:
        tensor = tensor._level.read(tensor)
    return tensor._data


def every_element(x: Any) -> np.ndarray:
    """The elements of a tensor, for checking them. Under `vmap`, those of every example."""
    x = as_tensor(x)
    while current(x)._level is not None:
        x = x._data
    return x._data


def note_sharing(tensor: TensorBase, other: TensorBase) -> None:
    """`other` has taken the array of `tensor`, and is not a view of it."""
    memory = tensor._memory
    memory.shared = True
    if tensor._level is None and (tensor._view is not None or not tensor._data.flags.c_contiguous):
        if memory.holders is None:
            memory.holders = weakref.WeakValueDictionary()
        for holder in tensor if tensor._view is None else tensor._view.base, other:
            memory.holders[id(holder)] = holder


def share(tensor: TensorBase) -> np.ndarray:
    """The tensor's array, for NumPy code that may keep it, and expects to see later writes in it.

    Such code can see memory order, and some of it is silently wrong on anything but C order.
    """
    refuse("it shares a tensor's memory with NumPy", "return the tensor")
    array_of(tensor)
    _move_to_c_order(tensor if tensor._view is None else tensor._view.base)
    tensor._memory.shared = tensor._memory.exported = True
    return array_of(tensor)


def aliasing(tensor: TensorBase) -> Tensor:
    """The tensor, whose array is about to be taken without its steps. A view's must not be NumPy's copy."""
    view = current(tensor)._view
    if view is not None and tensor._level is None and not np.may_share_memory(tensor._data, view.base._data):
        _move_to_c_order(view.base)
    return current(tensor)


def _move_to_c_order(base: TensorBase) -> None:
    """Move a base, along with everything that shares it. Its views follow when they replay their steps."""
    memory = base._memory
    if base._level is not None or memory.exported or base._data.flags.c_contiguous:
        return
    holders = [base, *(x for x in (memory.holders or {}).values() if x._memory is memory and x._view is None)]
    if all(holder._data is base._data for holder in holders):
        moved = copied(base._data, order="C")
        for holder in holders:
            holder._data = moved
        memory.writes += 1


def requires_grad(tensor: TensorBase) -> bool:
    """Whether a gradient can reach the tensor, at any level of transforms."""
    while current(tensor)._node is None and tensor._level is not None:
        tensor = tensor._data
    return tensor._node is not None


def would_cut_graph(tensor: TensorBase) -> bool:
    """Whether a derivative that is still to come would be lost if the tensor became plain numbers."""
    while current(tensor)._level is not None:
        if tensor._level.running and (tensor._node is not None or tensor._tangent is not None):
            return True
        tensor = tensor._data
    return tensor._node is not None and not tensor._node.passed


def is_leaf(tensor: TensorBase) -> bool:
    """Whether the tensor is not the result of a tracked op."""
    node = current(tensor)._node
    return node is None or node is tensor._leaf


def set_requires_grad(tensor: TensorBase, wanted: bool) -> None:
    """Make a tensor a leaf that collects its gradient, or stop that."""
    if bool(wanted) == requires_grad(tensor):
        return
    if tensor._level is not None:
        raise RuntimeError("requires_grad cannot change inside a transform: use ag.func.grad or detach()")
    if not wanted:
        if not is_leaf(tensor):
            raise RuntimeError(
                "only a leaf's requires_grad can be turned off: use detach() on an op's result"
            )
        tensor._node = None
        return
    if tensor.dtype.kind not in "fc":
        raise RuntimeError(f"only floating-point or complex numbers can require grad, not {tensor.dtype}")
    if tensor._view is not None:
        note_sharing(aliasing(tensor), tensor)
        copy_strides(tensor, tensor)
        tensor._view = None
    leaf = tensor._leaf
    if leaf is None or (leaf.shape, leaf.dtype) != (tensor.shape, tensor.dtype):
        tensor._leaf = Node(None, (), {"tensor": weakref.ref(tensor)}, None, tensor.shape, tensor.dtype)
        tensor._leaf.listeners = leaf.listeners if leaf else ()
    tensor._node, tensor._retains_grad = tensor._leaf, False


class RetainGrad(Listener):
    """Adds a node's gradient to the `.grad` of a tensor that is not a leaf."""

    def __init__(self, tensor: TensorBase) -> None:
        self.tensor = weakref.ref(tensor)

    def settled(self, node: Node, grad: Any) -> None:
        tensor = self.tensor()
        if tensor is not None and tensor._node is node:
            grad = as_tensor(grad)
            tensor._grad = grad.clone() if tensor._grad is None else tensor._grad + grad


def set_node(tensor: TensorBase, node: Node | None) -> None:
    """Move a tensor to another place in the graph. A wish to retain its gradient moves with it."""
    if tensor._retains_grad and node is not None and node is not tensor._node:
        node.listeners += (RetainGrad(tensor),)
    tensor._node = node
