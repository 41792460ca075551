"""Class by class: an override that PyTorch calls is called here, and a name that it leaves free is free."""

import functools
import inspect
import types
import warnings

import numpy as np
import pytest

import nn
import numbagrad
import optim

torch = pytest.importorskip("torch")

ROWS, SIGNAL, IMAGE, VOLUME = (2, 2), (2, 2, 2), (2, 2, 2, 2), (2, 2, 2, 2, 2)
SHAPES = {"1d": SIGNAL, "2d": IMAGE, "3d": VOLUME}

# The start of a class's name: its arguments, and the shapes of its inputs (None: not called).
LAYERS = {
    "Module": ((), None),
    "Parameter": ((), None),
    "Sequential": ((), [ROWS]),
    "RNNBase": (("GRU", 2, 2), None),
    "Linear": ((2, 2), [ROWS]),
    "Bilinear": ((2, 2, 2), [ROWS] * 2),
    "Embedding": ((2, 2), None),
    "Threshold": ((0.1, 2), [ROWS]),
    **dict.fromkeys(["LocalResponseNorm", "ChannelShuffle"], ((2,), [IMAGE])),
    "MaxUnpool": ((1,), None),
    **dict.fromkeys(["CosineEmbedding", "CTC", "MultiMargin"], ((), None)),
    **dict.fromkeys(["Hinge", "Poisson", "SoftMargin"], ((), [ROWS] * 2)),
    **dict.fromkeys(["Gaussian", "MarginRanking", "Triplet"], ((), [ROWS] * 3)),
    "Conv": ((2, 2, 1), "by rank"),
    "BatchNorm": ((2,), "by rank"),
    "InstanceNorm": ((2,), "by rank"),
    "LayerNorm": ((2,), [ROWS]),
    "RMSNorm": ((2,), [ROWS]),
    "GroupNorm": ((1, 2), [ROWS]),
    "SyncBatchNorm": ((2,), None),
    **dict.fromkeys(["MaxPool", "AvgPool", "Adaptive"], ((1,), "by rank")),
    **dict.fromkeys(["ZeroPad", "Reflection", "Replication", "Circular"], ((1,), "by rank")),
    "ConstantPad": ((1, 0.5), "by rank"),
    **dict.fromkeys(["RNNCell", "LSTMCell", "GRUCell"], ((2, 2), [ROWS])),
    **dict.fromkeys(["RNN", "LSTM", "GRU"], ((2, 2), [SIGNAL])),
    "MultiheadAttention": ((2, 1), [SIGNAL] * 3),
    "TransformerEncoderLayer": ((2, 1, 2), [SIGNAL]),
    "TransformerDecoderLayer": ((2, 1, 2), [SIGNAL] * 2),
    "TransformerEncoder": (lambda lib: (lib.nn.TransformerEncoderLayer(2, 1, 2), 1), [SIGNAL]),
    "TransformerDecoder": (lambda lib: (lib.nn.TransformerDecoderLayer(2, 1, 2), 1), [SIGNAL] * 2),
    "Transformer": ((2, 1, 1, 1, 2), [SIGNAL] * 2),
    "Unflatten": ((0, (1, 2)), [ROWS]),
    "Upsampl": ((2,), [IMAGE]),
    "DataParallel": (lambda lib: (lib.nn.ReLU(),), [ROWS]),
    **dict.fromkeys(["Pixel", "Unfold"], ((1,), [IMAGE])),
    "Fold": ((1, 1), None),
    "Dropout": ((), "by rank"),
    **dict.fromkeys(
        ["Cosine", "Pairwise", "MSE", "L1", "SmoothL1", "Huber", "BCE", "KLDiv"], ((), [ROWS] * 2)
    ),
    **dict.fromkeys(["NLL", "CrossEntropy"], ((), None)),
    "": ((), [ROWS]),
}
SCHEDULERS = {
    "StepLR": lambda o, lib: (1,),
    "MultiStepLR": lambda o, lib: ([1],),
    "ExponentialLR": lambda o, lib: (0.5,),
    "ConstantLR": lambda o, lib: (),
    "LinearLR": lambda o, lib: (),
    "CosineAnnealingLR": lambda o, lib: (4,),
    "LambdaLR": lambda o, lib: (lambda step: 1.0,),
    "OneCycleLR": lambda o, lib: (1.0, 10),
    "PolynomialLR": lambda o, lib: (),
    "CosineAnnealingWarmRestarts": lambda o, lib: (2,),
    "CyclicLR": lambda o, lib: (0.1, 1.0),
    "ReduceLROnPlateau": lambda o, lib: ("min", 0.5, 0),
    "SequentialLR": lambda o, lib: ([lib.optim.lr_scheduler.LinearLR(o) for _ in "ab"], [1]),
}
APART = "Parameter", "Buffer", "Uninitialized", "Lazy"  # tensors, and layers that change their class
MODULES = [x for x in nn.__all__ if x[0].isupper() and not x.startswith(APART[1:]) and x != APART[0]]
MODULES = [name for name in MODULES if hasattr(torch.nn, name)]
CLASSES = [*MODULES, "Optimizer", *SCHEDULERS]

# PyTorch's own plumbing, for what has no counterpart here: compiling, profiling, GPU memory, printing.
NOT_HERE = {
    "_wrapped_call_impl", "_patch_step_function", "_optimizer_step_code", "_init_flat_weights",
    "_update_flat_weights", "_weights_have_changed", "flatten_parameters", "_require_tuple_int",
    "_init_scale_fn", "_triangular_scale_fn",
    "recursive_undo", "profile_hook_step", "_process_value_according_to_param_policy", "items",
}  # fmt: skip
OURS = {
    "substituted", "slope", "insert", "pop",  # for users: the library never reads a subclass's
    "_step_count", "base_lrs",  # PyTorch's, which some of its schedulers go without
}  # fmt: skip


def use(lib, name, derive=lambda base: base):
    """Make the class of this name, or one derived from it, and do with it what a script would."""
    if name in MODULES:
        args, shapes = next(row for start, row in LAYERS.items() if name.startswith(start))
        module = derive(getattr(lib.nn, name))(*(args(lib) if callable(args) else args))
        if shapes:
            shapes = [SHAPES.get(name[-2:], ROWS)] if shapes == "by rank" else shapes
            module(*(lib.full(shape, 0.5) for shape in shapes))
        module.load_state_dict(module.state_dict())
        module.double().float().cpu().to("cpu").eval().apply(repr).requires_grad_().zero_grad()
        list(module.buffers()), list(module.modules())
        return module
    parameters = [lib.nn.Parameter(lib.ones(1))]
    if name == "Optimizer":
        made = derive(lib.optim.Optimizer)(parameters, {})
    else:
        optimizer = lib.optim.SGD(parameters, 1.0, 0.5)
        made = derive(getattr(lib.optim.lr_scheduler, name))(optimizer, *SCHEDULERS[name](optimizer, lib))
        for _ in range(3):
            made.step(*[1.0] * (name == "ReduceLROnPlateau"))
        if name != "SequentialLR":
            made.step(2)
    made.load_state_dict(made.state_dict())
    return made


def overrides_called(lib, name):
    called = set()

    def spy(method_name, method):
        @functools.wraps(method)
        def override(*args, **kwargs):
            called.add(method_name)
            return method(*args, **kwargs)

        return override

    def derive(base):
        body = {}
        for key in dir(base):
            found = inspect.getattr_static(base, key)
            if "__" not in key or key == "__setstate__":
                if isinstance(found, types.FunctionType):
                    body[key] = spy(key, found)
                elif isinstance(found, staticmethod):
                    body[key] = staticmethod(spy(key, found.__func__))
        for key in ("get_extra_state", "set_extra_state"):  # which a base only declares
            body[key] = spy(key, lambda *args: None)
        return type("Derived", (base,), body)

    with warnings.catch_warnings(action="ignore"):
        use(lib, name, derive)
    return called


@pytest.mark.parametrize("name", CLASSES)
def test_what_pytorch_calls_is_called(name):
    assert overrides_called(torch, name) - overrides_called(numbagrad, name) - NOT_HERE == set()


@pytest.mark.parametrize("name", CLASSES)
def test_what_pytorch_leaves_free_is_free(name):
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (set(dir(use(lib, name))) for lib in (numbagrad, torch))
    assert {key for key in ours - theirs - OURS if "__" not in key} == set()


@pytest.mark.parametrize(
    "name", [x for x in numbagrad.optim.__all__ if x not in ("Optimizer", "lr_scheduler")]
)
def test_an_optimizer_leaves_names_free(name):
    ours, theirs = (set(dir(getattr(lib.optim, name)([lib.ones(1, 1)]))) for lib in (numbagrad, torch))
    assert {key for key in ours - theirs if "__" not in key} == set()


def test_a_function_and_its_context_leave_names_free():
    def names(lib):
        class Probe(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                found.update(dir(ctx))
                return x + 1

        found = set(dir(Probe))
        Probe.apply(lib.ones(1))
        return {key for key in found if "__" not in key}

    assert names(numbagrad) <= names(torch)


@pytest.mark.parametrize("keep_vars", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_state_dict_of_pytorch_tensors_loads(keep_vars, dtype):
    ours, theirs = (lib.Sequential(lib.Conv2d(2, 3, 2), lib.BatchNorm2d(3)) for lib in (nn, torch.nn))
    theirs(torch.randn(2, 2, 3, 3))
    ours.load_state_dict(theirs.to(dtype).state_dict(keep_vars=keep_vars))
    for name, tensor in theirs.state_dict().items():
        np.testing.assert_array_equal(ours.state_dict()[name].numpy(), tensor.float().numpy())


def test_multistep_milestones_count_as_in_pytorch():
    made = [
        lib.lr_scheduler.MultiStepLR(lib.SGD([top.nn.Parameter(top.ones(1))]), [2, 2, 5])
        for lib, top in ((optim, numbagrad), (torch.optim, torch))
    ]
    assert made[0].milestones == made[1].milestones
