"""`Tensor`: an array that remembers how it was computed. Most of its methods are public functions too."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from autograd import devices, gradients, linalg, numpy_protocols, ops
from autograd.core import Op, dtypes, tensor_base
from autograd.core.indexing import getitem
from autograd.core.modes import state
from autograd.core.tensor_base import TensorBase, array_of
from autograd.core.views import writes
from autograd.functions import (
    arranging,
    constants,
    conversion,
    copies,
    creation,
    decompositions,
    indexing,
    logic,
    matrices,
    memory,
    ordering,
    printing,
    products,
    reductions,
    sampling,
    sets,
    shapes,
    spectra,
    statistics,
)
from autograd.functions import complex as parts
from autograd.functions import in_place as writing
from autograd.functions import softmax as probabilities
from autograd.functions.arguments import Size, dim_of, in_dtype
from autograd.functions.elementwise_methods import TensorMethods
from autograd.functions.in_place import in_place, rearranging
from autograd.kernels.runtime.taping import current_tape, tapes

_Operator = Callable[[Any, Any], "Tensor"]


def _operators(op: Op) -> tuple[_Operator, _Operator]:
    """The methods for `tensor <op> other` and for `other <op> tensor`."""
    apply = op.apply

    def on_the_left(self: Any, other: Any) -> Any:
        try:
            return apply(self, other)
        except TypeError:
            if (_is_numeric(other) and not numpy_protocols.is_foreign(other)) or isinstance(other, str):
                raise
            return NotImplemented  # the other's class may know what to do

    return on_the_left, lambda self, other: apply(other, self)


def _is_numeric(x: Any) -> bool:
    return isinstance(x, (int, float, complex, list, tuple)) or hasattr(x, "dtype")


def _equality(op: Op) -> _Operator:
    """`==` or `!=`. What is not a number is unequal, unless its own class says otherwise."""
    compare = _operators(op)[0]
    return lambda self, other: compare(self, other) if _is_numeric(other) else NotImplemented


def _outside_any_graph(name: str, x: Tensor) -> Tensor:
    if state.grad_enabled and tensor_base.would_cut_graph(x):
        raise RuntimeError(
            f"{name}() of a tensor that requires grad would cut it off from its graph: use .item()"
        )
    return x


class Tensor(TensorBase, TensorMethods):
    """An array that remembers how it was computed.

    Make one with `ag.tensor`, `ag.zeros` and the like. As in PyTorch, `Tensor([1, 2])` holds floats
    of the default dtype, and `Tensor(2, 3)` has that shape.
    """

    name: str | None = None  # what drawings call it
    device, layout = devices.CPU, devices.strided
    is_cpu, is_cuda, is_sparse, is_sparse_csr = True, False, False, False
    is_meta = is_mps = is_nested = is_quantized = is_xpu = False

    def __init__(self, *data_or_sizes: Any, device: Any = None, requires_grad: builtins.bool = False) -> None:
        made = creation.TypedTensor(dtypes.get_default_dtype())(*data_or_sizes, device=device)
        self._view = None
        tensor_base.become(self, made.clone() if builtins.any(made is x for x in data_or_sizes) else made)
        creation.with_options(self, requires_grad=requires_grad)

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether backward computes a gradient for this tensor."""
        return tensor_base.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        tensor_base.set_requires_grad(self, wanted)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Set `requires_grad`, and return this tensor."""
        tensor_base.set_requires_grad(self, requires_grad)
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether it is not the result of a tracked op."""
        return tensor_base.is_leaf(self)

    @property
    def grad_fn(self) -> Any:
        """The node of the op that made this tensor, or None for a leaf."""
        return None if tensor_base.is_leaf(self) else self._node

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has accumulated, or None. One that you assign is not copied."""
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._grad = grad if grad is None or grad is self._grad else gradients.as_grad_of(self, grad)

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Tensor:
        """The same memory outside the graph. Backward does not notice writes to it: prefer `detach`."""
        return writes.get_data(self)

    @data.setter
    def data(self, data: Any) -> None:
        writes.set_data(self, data)

    def detach(self) -> Tensor:
        """The same memory, outside the graph."""
        return writes.detach(self)

    def backward(
        self,
        gradient: Any = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it came from. See `ag.backward`."""
        gradients.backward(self, gradient, retain_graph, create_graph, inputs)

    def retain_grad(self) -> None:
        """Have backward fill in `.grad` although this is not a leaf."""
        gradients.retain_grad(self)

    def register_hook(self, hook: Callable[[Tensor], Any]) -> gradients.Hook:
        """Call `hook(grad)` when this tensor's gradient is complete. A result replaces the gradient."""
        return gradients.GradientHook(self, hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], Any]) -> gradients.Hook:
        """Call `hook(self)` as soon as backward has stored this leaf's gradient."""
        return gradients.PostAccumulateHook(self, hook)

    def detach_(self) -> Self:
        """Take this very tensor out of the graph."""
        if tensor_base.current(self)._view is not None or self._level is not None:
            raise RuntimeError(
                "a view, or a tensor inside a transform, cannot be detached in place: use detach()"
            )
        self._node = None
        return self

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called on this result of an op."""
        return self._retains_grad

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return Size(self.shape) if dim is None else self.shape[dim_of("size", dim, self.shape)]

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return len(self.shape)

    def element_size(self) -> builtins.int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that all elements take."""
        return self.numel() * self.dtype.itemsize

    def get_device(self) -> builtins.int:
        """-1, which stands for the CPU."""
        return -1

    @property
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order: a matrix's transpose."""
        return shapes.reverse_dims(self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return shapes.transpose_matrices(self)

    @property
    def H(self) -> Tensor:
        """A matrix's conjugate transpose."""
        return parts.conj(self.t())

    @property
    def mH(self) -> Tensor:
        """The conjugate transpose of each matrix."""
        return parts.adjoint(self)

    @property
    def real(self) -> Tensor:
        """A view of the real part."""
        return parts.real(self)

    @real.setter
    def real(self, values: Any) -> None:
        parts.real(self).copy_(values)

    @property
    def imag(self) -> Tensor:
        """A view of a complex tensor's imaginary part."""
        return parts.imag(self)

    @imag.setter
    def imag(self, values: Any) -> None:
        parts.imag(self).copy_(values)

    def where(self, condition: Any, other: Any) -> Tensor:
        """This tensor where `condition` holds, else `other`."""
        return indexing.where(condition, self, other)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return array_of(self).tolist()

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """This tensor in another dtype. With no argument, its own dtype."""
        return self.dtype if dtype is None else in_dtype(self, dtype)

    def type_as(self, other: Any) -> Tensor:
        """This tensor in the dtype of `other`."""
        return in_dtype(self, other.dtype)

    def to_sparse(self, sparse_dim: builtins.int | None = None, *, layout: str = devices.sparse_coo) -> Any:
        """The elements that are not zero, as a `sparse.SparseTensor` with so many sparse dimensions."""
        from autograd.sparse.creation import from_dense  # which is made of this class

        return from_dense(self, sparse_dim, layout)

    def to_sparse_coo(self) -> Any:
        """`to_sparse`, in the COO layout."""
        return self.to_sparse()

    def to_sparse_csr(self) -> Any:
        """`to_sparse` of a matrix, in the CSR layout."""
        return self.to_sparse(layout=devices.sparse_csr)

    def to_dense(self) -> Tensor:
        """This tensor, which is dense already."""
        return self

    def cpu(self, memory_format: Any = None) -> Self:
        """This tensor, which is on the CPU already."""
        return self

    pin_memory = cpu

    def cuda(self, *args: Any, **kwargs: Any) -> Tensor:
        """An error: there is no GPU."""
        return self.to("cuda")

    def float(self) -> Tensor:
        """This tensor as float32."""
        return in_dtype(self, constants.float32)

    def half(self) -> Tensor:
        """This tensor as float32, which stands in for half precision."""
        return self.float()

    bfloat16 = half

    def double(self) -> Tensor:
        """This tensor as float64."""
        return in_dtype(self, constants.float64)

    def cfloat(self) -> Tensor:
        """This tensor as complex64."""
        return in_dtype(self, constants.complex64)

    def cdouble(self) -> Tensor:
        """This tensor as complex128."""
        return in_dtype(self, constants.complex128)

    def long(self) -> Tensor:
        """This tensor as int64."""
        return in_dtype(self, constants.int64)

    def int(self) -> Tensor:
        """This tensor as int32."""
        return in_dtype(self, constants.int32)

    def short(self) -> Tensor:
        """This tensor as int16."""
        return in_dtype(self, constants.int16)

    def byte(self) -> Tensor:
        """This tensor as uint8."""
        return in_dtype(self, constants.uint8)

    def bool(self) -> Tensor:
        """This tensor as bool."""
        return in_dtype(self, constants.bool)

    # Comparisons of whole tensors. The elementwise methods are inherited.
    allclose = logic.allclose
    equal = logic.equal

    # Reductions
    all = reductions.all
    amax = reductions.amax
    amin = reductions.amin
    any = reductions.any
    count_nonzero = reductions.count_nonzero
    cummax = reductions.cummax
    cummin = reductions.cummin
    cumprod = reductions.cumprod
    cumsum = reductions.cumsum
    logcumsumexp = reductions.logcumsumexp
    logsumexp = reductions.logsumexp
    mean = reductions.mean
    nanmean = reductions.nanmean
    nansum = reductions.nansum
    norm = reductions.norm
    prod = reductions.prod
    std = reductions.std
    sum = reductions.sum
    var = reductions.var

    cumprod_ = in_place(cumprod)
    cumsum_ = in_place(cumsum)

    # Statistics
    aminmax = statistics.aminmax
    corrcoef = statistics.corrcoef
    cov = statistics.cov
    dist = statistics.dist
    quantile = statistics.quantile
    renorm = statistics.renorm

    renorm_ = in_place(renorm)

    # Choosing by rank
    argmax = ordering.argmax
    argmin = ordering.argmin
    argsort = ordering.argsort
    kthvalue = ordering.kthvalue
    max = ordering.max
    median = ordering.median
    min = ordering.min
    sort = ordering.sort
    topk = ordering.topk
    unique = ordering.unique

    # Sets and bins
    argwhere = sets.argwhere
    histc = sets.histc
    mode = sets.mode
    unique_consecutive = sets.unique_consecutive

    # Memory
    data_ptr = memory.data_ptr
    is_shared = memory.is_shared
    resize_ = memory.resize_
    resize_as_ = memory.resize_as_
    share_memory_ = memory.share_memory_
    stride = memory.stride

    # Views
    chunk = shapes.chunk
    diagonal = shapes.diagonal
    expand = shapes.expand
    expand_as = shapes.expand_as
    flatten = shapes.flatten
    movedim = shapes.movedim
    narrow = shapes.narrow
    permute = shapes.permute
    ravel = shapes.ravel
    reshape = shapes.reshape
    reshape_as = shapes.reshape_as
    select = shapes.select
    split = shapes.split
    squeeze = shapes.squeeze
    t = shapes.t
    tensor_split = shapes.tensor_split
    transpose = shapes.transpose
    unbind = shapes.unbind
    unflatten = shapes.unflatten
    unfold = shapes.unfold
    unsqueeze = shapes.unsqueeze
    view = shapes.view
    view_as = shapes.view_as

    squeeze_ = rearranging(squeeze)
    t_ = rearranging(t)
    transpose_ = rearranging(transpose)
    unsqueeze_ = rearranging(unsqueeze)

    # Copies
    clone = copies.clone
    contiguous = copies.contiguous
    diag = copies.diag
    diag_embed = copies.diag_embed
    diff = copies.diff
    flip = copies.flip
    is_contiguous = copies.is_contiguous
    repeat = copies.repeat
    repeat_interleave = copies.repeat_interleave
    roll = copies.roll
    tile = copies.tile
    trace = copies.trace
    tril = copies.tril
    triu = copies.triu

    tril_ = in_place(tril)
    triu_ = in_place(triu)

    # Cutting and turning
    diagflat = arranging.diagflat
    dsplit = arranging.dsplit
    fliplr = arranging.fliplr
    flipud = arranging.flipud
    hsplit = arranging.hsplit
    rot90 = arranging.rot90
    vsplit = arranging.vsplit

    # Indexing
    bincount = indexing.bincount
    gather = indexing.gather
    index_add = indexing.index_add
    index_copy = indexing.index_copy
    index_fill = indexing.index_fill
    index_put = indexing.index_put
    index_select = indexing.index_select
    masked_fill = indexing.masked_fill
    masked_scatter = indexing.masked_scatter
    masked_select = indexing.masked_select
    nonzero = indexing.nonzero
    scatter = indexing.scatter
    scatter_add = indexing.scatter_add
    scatter_reduce = indexing.scatter_reduce
    take = indexing.take
    take_along_dim = indexing.take_along_dim

    index_add_ = in_place(index_add)
    index_copy_ = in_place(index_copy)
    index_fill_ = in_place(index_fill)
    index_put_ = in_place(index_put)
    masked_fill_ = in_place(masked_fill)
    masked_scatter_ = in_place(masked_scatter)
    scatter_ = in_place(scatter)
    scatter_add_ = in_place(scatter_add)
    scatter_reduce_ = in_place(scatter_reduce)

    # Products
    addmm = products.addmm
    baddbmm = products.baddbmm
    bmm = products.bmm
    cross = products.cross
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer

    addmm_ = in_place(addmm)
    baddbmm_ = in_place(baddbmm)

    # Softmax
    log_softmax = probabilities.log_softmax
    softmax = probabilities.softmax

    # New tensors
    new = creation.new
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    # Random numbers
    bernoulli = sampling.bernoulli
    bernoulli_ = sampling.bernoulli_
    exponential_ = sampling.exponential_
    multinomial = sampling.multinomial
    normal_ = sampling.normal_
    random_ = sampling.random_
    uniform_ = sampling.uniform_

    # Writes
    copy_ = writing.copy_
    fill_ = writing.fill_
    fill_diagonal_ = writing.fill_diagonal_
    zero_ = writing.zero_

    # Conversions
    is_floating_point = conversion.is_floating_point
    item = conversion.item
    numel = conversion.numel
    numpy = conversion.numpy
    to = conversion.to

    # Complex numbers
    adjoint = parts.adjoint
    angle = parts.angle
    conj = conj_physical = parts.conj
    istft = spectra.istft
    stft = spectra.stft
    is_complex = parts.is_complex
    is_conj = parts.is_conj
    resolve_conj = parts.resolve_conj
    sgn = parts.sgn
    vdot = parts.vdot

    # Linear algebra
    cholesky_inverse = decompositions.cholesky_inverse
    cholesky_solve = decompositions.cholesky_solve
    det = linalg.det
    inner = matrices.inner
    inverse = linalg.inv
    kron = matrices.kron
    logdet = linalg.logdet
    matrix_exp = matrices.matrix_exp
    matrix_power = matrices.matrix_power
    pinverse = decompositions.pinverse
    qr = decompositions.old_qr
    slogdet = linalg.slogdet
    svd = decompositions.old_svd

    # Other names for the same
    broadcast_to = expand
    moveaxis = movedim
    ndimension = dim
    nelement = numel
    new_empty = new_zeros
    swapaxes = transpose
    swapdims = transpose

    # Operators
    __add__, __radd__ = _operators(ops.add)
    __sub__, __rsub__ = _operators(ops.sub)
    __mul__ = _operators(ops.mul)[0]
    __truediv__, __rtruediv__ = _operators(ops.div)
    __floordiv__, __rfloordiv__ = _operators(ops.floor_divide)
    __mod__, __rmod__ = _operators(ops.remainder)
    __pow__, __rpow__ = _operators(ops.pow)
    __matmul__, __rmatmul__ = _operators(ops.matmul)
    __and__, __rand__ = _operators(ops.bitwise_and)
    __or__, __ror__ = _operators(ops.bitwise_or)
    __xor__, __rxor__ = _operators(ops.bitwise_xor)
    __lshift__, __rlshift__ = _operators(ops.bitwise_left_shift)
    __rshift__, __rrshift__ = _operators(ops.bitwise_right_shift)
    __iadd__ = TensorMethods.add_
    __isub__ = TensorMethods.sub_
    __imul__ = TensorMethods.mul_
    __itruediv__ = TensorMethods.div_
    __ifloordiv__ = TensorMethods.floor_divide_
    __imod__ = TensorMethods.remainder_
    __ipow__ = TensorMethods.pow_
    __iand__ = TensorMethods.bitwise_and_
    __ior__ = TensorMethods.bitwise_or_
    __ixor__ = TensorMethods.bitwise_xor_
    __ilshift__ = TensorMethods.bitwise_left_shift_
    __irshift__ = TensorMethods.bitwise_right_shift_
    __lt__, __le__ = _operators(ops.lt)[0], _operators(ops.le)[0]
    __gt__, __ge__ = _operators(ops.gt)[0], _operators(ops.ge)[0]
    __eq__, __ne__ = _equality(ops.eq), _equality(ops.ne)  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = TensorMethods.neg, TensorMethods.abs, TensorMethods.bitwise_not
    __getitem__, __setitem__ = getitem, writes.setitem
    __hash__ = object.__hash__

    def __rmul__(self, other: Any) -> Tensor:
        if isinstance(other, (list, tuple, str)) and self.dtype.kind in "biu" and self.numel() == 1:
            return NotImplemented  # `[0] * count` repeats the list
        return ops.mul.apply(other, self)

    def __pos__(self) -> Self:
        return self

    # As a sequence, and as a number

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length, and cannot be iterated over: use .item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return self.eq(element).any().item()

    def __bool__(self) -> builtins.bool:
        if tapes and (tape := current_tape()) and self._level is None and self.numel() == 1:
            return tape.truth(tensor_base.current(self)._data)
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.dtype.kind in "fc" or self.numel() != 1:
            raise TypeError(f"an index is one integer, not a {self.dtype} tensor of shape {self.shape}")
        return operator.index(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(_outside_any_graph("float", self).item())

    def __complex__(self) -> complex:
        return complex(_outside_any_graph("complex", self).item())

    def __format__(self, spec: str) -> str:
        if (spec and self.numel() == 1) or (self.shape == () and self._level is None):
            return format(self.item(), spec)
        return super().__format__(spec)

    __repr__ = printing.describe

    # Copies, and other libraries

    __deepcopy__ = conversion.deep_copy
    __array_ufunc__ = numpy_protocols.array_ufunc
    __array_function__ = numpy_protocols.array_function

    def __copy__(self) -> Tensor:
        twin = conversion.rebuild(builtins.type(self), self.detach(), self.requires_grad)
        vars(twin).update(conversion.attributes(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = builtins.type(self), array_of(self), self.requires_grad
        return conversion.rebuild, arguments, conversion.attributes(self)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if conversion.is_tracked(self):
            raise BufferError(
                f"DLPack would cut this tensor of shape {self.shape}, which requires grad, off from its "
                "graph: export its detach() if you mean that"
            )
        array = self.numpy()
        if min(array.strides, default=0) < 0:  # PyTorch cannot take these
            if options.get("copy") is False:
                raise BufferError(
                    "a tensor that was sliced with a negative step can be exported only as a copy"
                )
            array = array.copy()
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return array_of(self).__dlpack_device__()


tensor_base.classes.tensor = Tensor
