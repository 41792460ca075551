"""An autograd engine for scalars and tensors, spelled like PyTorch."""

from autograd import (
    amp,
    einops_backend,
    fft,
    func,
    functional,
    linalg,
    onnx,
    serialization,
    sparse,
    special,
    viz,
)
from autograd._tensor import Tensor
from autograd.amp import GradScaler, autocast, is_autocast_enabled
from autograd.checkpointing import checkpoint
from autograd.compiler import CompileError, CompileWarning, compile
from autograd.core.dtypes import get_default_dtype, set_default_dtype
from autograd.core.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from autograd.core.random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from autograd.custom_function import Function
from autograd.devices import (
    accelerator,
    backends,
    channels_last,
    contiguous_format,
    cpu,
    cuda,
    device,
    get_default_device,
    mps,
    preserve_format,
    set_default_device,
    set_float32_matmul_precision,
    set_flush_denormal,
    set_num_interop_threads,
    sparse_coo,
    sparse_csr,
    strided,
    use_deterministic_algorithms,
    xpu,
)
from autograd.finite_differences import GradcheckError, gradcheck, gradgradcheck
from autograd.func import vmap
from autograd.functions import elementwise as _elementwise
from autograd.functions.arguments import Size
from autograd.functions.arranging import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    cartesian_prod,
    diagflat,
    dsplit,
    dstack,
    fliplr,
    flipud,
    hsplit,
    rot90,
    vsplit,
)
from autograd.functions.complex import (
    adjoint,
    angle,
    complex,
    conj,
    imag,
    is_complex,
    is_conj,
    polar,
    real,
    resolve_conj,
    sgn,
    vdot,
    view_as_complex,
    view_as_real,
)
from autograd.functions.constants import (
    bfloat16,
    bool,
    cdouble,
    cfloat,
    complex64,
    complex128,
    double,
    dtype,
    e,
    finfo,
    float,
    float16,
    float32,
    float64,
    half,
    iinfo,
    inf,
    int,
    int8,
    int16,
    int32,
    int64,
    long,
    nan,
    newaxis,
    pi,
    short,
    uint8,
)
from autograd.functions.conversion import (
    broadcast_shapes,
    is_floating_point,
    is_tensor,
    numel,
    promote_types,
    result_type,
)
from autograd.functions.copies import (
    cat,
    clone,
    column_stack,
    diag,
    diag_embed,
    diff,
    flip,
    hstack,
    repeat_interleave,
    roll,
    stack,
    tile,
    trace,
    tril,
    triu,
    vstack,
)
from autograd.functions.creation import (
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_dlpack,
    from_numpy,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    set_default_tensor_type,
    tensor,
    zeros,
    zeros_like,
)
from autograd.functions.decompositions import cholesky_inverse, cholesky_solve, lu_unpack, pinverse
from autograd.functions.decompositions import old_qr as qr
from autograd.functions.decompositions import old_svd as svd
from autograd.functions.einsum import einsum
from autograd.functions.elementwise import *  # noqa: F403
from autograd.functions.indexing import (
    bincount,
    gather,
    index_add,
    index_copy,
    index_fill,
    index_put,
    index_select,
    masked_fill,
    masked_scatter,
    masked_select,
    nonzero,
    scatter,
    scatter_add,
    scatter_reduce,
    take,
    take_along_dim,
    where,
)
from autograd.functions.logic import allclose, equal
from autograd.functions.matrices import inner, kron, matrix_exp, matrix_power
from autograd.functions.ordering import (
    argmax,
    argmin,
    argsort,
    kthvalue,
    max,
    median,
    min,
    searchsorted,
    sort,
    topk,
    unique,
)
from autograd.functions.printing import set_printoptions
from autograd.functions.products import (
    addmm,
    baddbmm,
    bmm,
    cdist,
    cross,
    dot,
    matmul,
    mm,
    mv,
    outer,
    tensordot,
)
from autograd.functions.reductions import (
    all,
    amax,
    amin,
    any,
    count_nonzero,
    cummax,
    cummin,
    cumprod,
    cumsum,
    logcumsumexp,
    logsumexp,
    mean,
    nanmean,
    nansum,
    norm,
    prod,
    std,
    std_mean,
    sum,
    var,
    var_mean,
)
from autograd.functions.sampling import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from autograd.functions.sets import (
    argwhere,
    bucketize,
    combinations,
    histc,
    isin,
    mode,
    tril_indices,
    triu_indices,
    unique_consecutive,
    unravel_index,
)
from autograd.functions.shapes import (
    broadcast_tensors,
    chunk,
    diagonal,
    flatten,
    meshgrid,
    movedim,
    narrow,
    permute,
    ravel,
    reshape,
    select,
    split,
    squeeze,
    t,
    tensor_split,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
)
from autograd.functions.softmax import log_softmax, softmax
from autograd.functions.spectra import blackman_window, hamming_window, hann_window, istft, stft
from autograd.functions.statistics import aminmax, corrcoef, cov, dist, quantile, renorm, trapezoid
from autograd.gradients import backward, grad
from autograd.kernels import get_num_threads, set_num_threads
from autograd.linalg import det, logdet, slogdet
from autograd.profiling import profile
from autograd.serialization import load, save
from autograd.sparse.creation import sparse_coo_tensor, sparse_csr_tensor
from autograd.special import polygamma
from autograd.value import Value
from autograd.variable import Variable
from autograd.viz import detect_anomaly, diagnose, draw, record, set_detect_anomaly

einops_backend.install()

# Other names for the same functions
asarray = as_tensor
detach = Tensor.detach
ger = outer
row_stack = vstack
broadcast_to = Tensor.expand
concat = cat
concatenate = cat
conj_physical = conj
inverse = linalg.inv
moveaxis = movedim
spmm = mm
swapaxes = transpose
swapdims = transpose
trapz = trapezoid

# The in-place methods that are functions too
abs_ = Tensor.abs_
acos_ = Tensor.acos_
asin_ = Tensor.asin_
atan_ = Tensor.atan_
ceil_ = Tensor.ceil_
clamp_ = Tensor.clamp_
cos_ = Tensor.cos_
cosh_ = Tensor.cosh_
erf_ = Tensor.erf_
exp_ = Tensor.exp_
expm1_ = Tensor.expm1_
floor_ = Tensor.floor_
log_ = Tensor.log_
log1p_ = Tensor.log1p_
log2_ = Tensor.log2_
nan_to_num_ = Tensor.nan_to_num_
neg_ = Tensor.neg_
reciprocal_ = Tensor.reciprocal_
relu_ = Tensor.relu_
round_ = Tensor.round_
rsqrt_ = Tensor.rsqrt_
sigmoid_ = Tensor.sigmoid_
sin_ = Tensor.sin_
sinh_ = Tensor.sinh_
sqrt_ = Tensor.sqrt_
square_ = Tensor.square_
tan_ = Tensor.tan_
tanh_ = Tensor.tanh_

__all__ = [
    "CompileError", "CompileWarning", "compile", "onnx", "serialization",
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "Function", "Generator", "GradcheckError",
    "IntTensor", "LongTensor", "Size", "Tensor", "Value", "abs_", "accelerator", "acos_", "addmm", "all",
    "allclose", "amax", "amin", "any", "arange", "argmax", "argmin", "argsort", "as_tensor", "asin_", "atan_",
    "backends", "backward", "baddbmm", "bernoulli", "bincount", "bmm", "bool", "broadcast_tensors",
    "broadcast_to", "cat", "cdist", "ceil_", "channels_last", "checkpoint", "chunk", "clamp_", "clone",
    "column_stack", "concat", "concatenate", "contiguous_format", "cos_", "cosh_", "count_nonzero", "cross",
    "cuda", "cumprod", "cumsum", "default_generator", "det", "detect_anomaly", "device", "diag", "diag_embed",
    "diagnose", "diagonal", "diff", "dot", "double", "draw", "dtype", "e", "einsum", "empty", "empty_like",
    "enable_grad", "equal", "erf_", "exp_", "expm1_", "eye", "finfo", "flatten", "flip", "float", "float32",
    "float64", "floor_", "from_dlpack", "from_numpy", "full", "full_like", "func", "gather",
    "get_default_device", "get_default_dtype", "get_num_threads", "get_rng_state", "grad", "gradcheck",
    "gradgradcheck", "hstack", "iinfo", "index_add", "index_copy", "index_fill", "index_select", "inf",
    "inference_mode", "initial_seed", "int", "int16", "int32", "int64", "int8", "inverse",
    "is_floating_point", "is_grad_enabled", "is_tensor", "kthvalue", "linalg", "linspace", "load", "log1p_",
    "log2_", "log_", "log_softmax", "logdet", "logspace", "logsumexp", "long", "manual_seed", "masked_fill",
    "masked_select", "matmul", "max", "mean", "median", "meshgrid", "min", "mm", "moveaxis", "movedim", "mps",
    "multinomial", "mv", "nan", "nan_to_num_", "nanmean", "nansum", "narrow", "neg_", "newaxis", "no_grad",
    "nonzero", "norm", "normal", "numel", "ones", "ones_like", "outer", "permute", "pi", "preserve_format",
    "prod", "profile", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm",
    "ravel", "reciprocal_", "record", "relu_", "repeat_interleave", "reshape", "roll", "round_", "rsqrt_",
    "save", "scatter", "scatter_add", "searchsorted", "select", "set_default_device", "set_default_dtype",
    "set_detect_anomaly", "set_float32_matmul_precision", "set_grad_enabled", "set_num_threads",
    "set_printoptions", "set_rng_state", "short", "sigmoid_", "sin_", "sinh_", "slogdet", "softmax", "sort",
    "split", "sqrt_", "square_", "squeeze", "stack", "std", "std_mean", "strided", "sum", "swapaxes",
    "swapdims", "t", "take", "take_along_dim", "tan_", "tanh_", "tensor", "tensor_split", "tensordot", "tile",
    "topk", "trace", "transpose", "tril", "triu", "uint8", "unbind", "unflatten", "unique", "unsqueeze",
    "use_deterministic_algorithms", "var", "var_mean", "viz", "vmap", "vstack", "where", "zeros",
    "zeros_like",
    "cholesky_inverse", "cholesky_solve", "inner", "kron", "lu_unpack", "matrix_exp", "matrix_power",
    "pinverse", "qr", "svd",
    "adjoint", "angle", "cdouble", "cfloat", "complex", "complex128", "complex64", "conj", "conj_physical",
    "imag", "is_complex", "is_conj", "polar", "real", "resolve_conj", "sgn", "vdot", "view_as_complex",
    "view_as_real",
    "blackman_window", "fft", "hamming_window", "hann_window", "istft", "stft",
    "sparse", "sparse_coo", "sparse_coo_tensor", "sparse_csr", "sparse_csr_tensor", "spmm",
]  # fmt: skip
__all__ += [
    "CharTensor", "GradScaler", "HalfTensor", "ShortTensor", "Variable", "amp", "argwhere", "asarray",
    "autocast", "bfloat16", "broadcast_shapes", "bucketize", "combinations", "cpu", "detach", "float16",
    "functional", "ger", "half", "histc", "is_autocast_enabled", "isin", "mode", "promote_types",
    "result_type", "row_stack", "seed", "set_default_tensor_type", "set_flush_denormal",
    "set_num_interop_threads", "tril_indices", "triu_indices", "unique_consecutive", "unravel_index", "xpu",
]  # fmt: skip
__all__ += _elementwise.FUNCTIONS
__all__ += [
    "aminmax", "atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "cartesian_prod", "corrcoef", "cov",
    "cummax", "cummin", "diagflat", "dist", "dsplit", "dstack", "fliplr", "flipud", "hsplit", "index_put",
    "logcumsumexp", "masked_scatter", "polygamma", "quantile", "renorm", "rot90", "scatter_reduce", "special",
    "trapezoid", "trapz", "vsplit",
]  # fmt: skip
