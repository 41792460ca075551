"""An autograd engine for scalars and tensors, spelled like PyTorch."""

from autograd import func, linalg, viz
from autograd._tensor import Tensor
from autograd.checkpointing import checkpoint
from autograd.core.dtypes import get_default_dtype, set_default_dtype
from autograd.core.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from autograd.core.random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    set_rng_state,
)
from autograd.custom_function import Function
from autograd.devices import (
    accelerator,
    backends,
    channels_last,
    contiguous_format,
    cuda,
    device,
    get_default_device,
    mps,
    preserve_format,
    set_default_device,
    set_float32_matmul_precision,
    strided,
    use_deterministic_algorithms,
)
from autograd.finite_differences import GradcheckError, gradcheck, gradgradcheck
from autograd.func import vmap
from autograd.functions.arguments import Size
from autograd.functions.constants import (
    bool,
    double,
    dtype,
    e,
    finfo,
    float,
    float32,
    float64,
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
from autograd.functions.conversion import is_floating_point, is_tensor, numel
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
    DoubleTensor,
    FloatTensor,
    IntTensor,
    LongTensor,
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
    tensor,
    zeros,
    zeros_like,
)
from autograd.functions.einsum import einsum
from autograd.functions.elementwise import (
    abs,
    acos,
    acosh,
    add,
    addcdiv,
    addcmul,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    clamp,
    clamp_max,
    clamp_min,
    cos,
    cosh,
    div,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    fmod,
    frac,
    hypot,
    isfinite,
    isinf,
    isnan,
    lerp,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    mul,
    nan_to_num,
    neg,
    pow,
    reciprocal,
    relu,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    sub,
    tan,
    tanh,
    trunc,
)
from autograd.functions.indexing import (
    bincount,
    gather,
    index_add,
    index_copy,
    index_fill,
    index_select,
    masked_fill,
    masked_select,
    nonzero,
    scatter,
    scatter_add,
    take,
    take_along_dim,
    where,
)
from autograd.functions.logic import (
    allclose,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
    isclose,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    ne,
)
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
    cumprod,
    cumsum,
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
from autograd.gradients import backward, grad
from autograd.kernels import get_num_threads, set_num_threads
from autograd.linalg import det, logdet, slogdet
from autograd.profiling import profile
from autograd.serialization import load, save
from autograd.value import Value
from autograd.viz import detect_anomaly, diagnose, draw, record, set_detect_anomaly

# Other names for the same functions
absolute = abs
arccos = acos
arcsin = asin
arctan = atan
arctan2 = atan2
broadcast_to = Tensor.expand
clip = clamp
concat = cat
concatenate = cat
divide = div
inverse = linalg.inv
moveaxis = movedim
multiply = mul
negative = neg
subtract = sub
swapaxes = transpose
swapdims = transpose
true_divide = div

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
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "Function", "Generator", "GradcheckError",
    "IntTensor", "LongTensor", "Size", "Tensor", "Value", "abs", "abs_", "absolute", "accelerator", "acos",
    "acos_", "acosh", "add", "addcdiv", "addcmul", "addmm", "all", "allclose", "amax", "amin", "any",
    "arange", "arccos", "arcsin", "arctan", "arctan2", "argmax", "argmin", "argsort", "as_tensor", "asin",
    "asin_", "asinh", "atan", "atan2", "atan_", "atanh", "backends", "backward", "baddbmm", "bernoulli",
    "bincount", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "bmm", "bool", "broadcast_tensors", "broadcast_to", "cat", "cdist", "ceil", "ceil_",
    "channels_last", "checkpoint", "chunk", "clamp", "clamp_", "clamp_max", "clamp_min", "clip", "clone",
    "column_stack", "concat", "concatenate", "contiguous_format", "cos", "cos_", "cosh", "cosh_",
    "count_nonzero", "cross", "cuda", "cumprod", "cumsum", "default_generator", "det", "detect_anomaly",
    "device", "diag", "diag_embed", "diagnose", "diagonal", "diff", "div", "divide", "dot", "double", "draw",
    "dtype", "e", "einsum", "empty", "empty_like", "enable_grad", "eq", "equal", "erf", "erf_", "erfc", "exp",
    "exp2", "exp_", "expm1", "expm1_", "eye", "finfo", "flatten", "flip", "float", "float32", "float64",
    "floor", "floor_", "floor_divide", "fmod", "frac", "from_dlpack", "from_numpy", "full", "full_like",
    "func", "gather", "ge", "get_default_device", "get_default_dtype", "get_num_threads", "get_rng_state",
    "grad", "gradcheck", "gradgradcheck", "gt", "hstack", "hypot", "iinfo", "index_add", "index_copy",
    "index_fill", "index_select", "inf", "inference_mode", "initial_seed", "int", "int16", "int32", "int64",
    "int8", "inverse", "is_floating_point", "is_grad_enabled", "is_tensor", "isclose", "isfinite", "isinf",
    "isnan", "kthvalue", "le", "lerp", "linalg", "linspace", "load", "log", "log10", "log1p", "log1p_",
    "log2", "log2_", "log_", "log_softmax", "logaddexp", "logdet", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logspace", "logsumexp", "long", "lt", "manual_seed", "masked_fill", "masked_select",
    "matmul", "max", "maximum", "mean", "median", "meshgrid", "min", "minimum", "mm", "moveaxis", "movedim",
    "mps", "mul", "multinomial", "multiply", "mv", "nan", "nan_to_num", "nan_to_num_", "nanmean", "nansum",
    "narrow", "ne", "neg", "neg_", "negative", "newaxis", "no_grad", "nonzero", "norm", "normal", "numel",
    "ones", "ones_like", "outer", "permute", "pi", "pow", "preserve_format", "prod", "profile", "rand",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm", "ravel", "reciprocal",
    "reciprocal_", "record", "relu", "relu_", "remainder", "repeat_interleave", "reshape", "roll", "round",
    "round_", "rsqrt", "rsqrt_", "save", "scatter", "scatter_add", "searchsorted", "select",
    "set_default_device", "set_default_dtype", "set_detect_anomaly", "set_float32_matmul_precision",
    "set_grad_enabled", "set_num_threads", "set_printoptions", "set_rng_state", "short", "sigmoid",
    "sigmoid_", "sign", "sin", "sin_", "sinh", "sinh_", "slogdet", "softmax", "sort", "split", "sqrt",
    "sqrt_", "square", "square_", "squeeze", "stack", "std", "std_mean", "strided", "sub", "subtract", "sum",
    "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan", "tan_", "tanh", "tanh_", "tensor",
    "tensor_split", "tensordot", "tile", "topk", "trace", "transpose", "tril", "triu", "true_divide", "trunc",
    "uint8", "unbind", "unflatten", "unique", "unsqueeze", "use_deterministic_algorithms", "var", "var_mean",
    "viz", "vmap", "vstack", "where", "zeros", "zeros_like",
]  # fmt: skip
