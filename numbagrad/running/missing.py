"""Errors for the names that PyTorch has and numbagrad lacks. Each says so, and what to use."""

from __future__ import annotations

import difflib
import functools
import re
import sys
from types import ModuleType, TracebackType
from typing import Any

import numpy as np

import autograd as ag
from autograd.compiler.authors import OURS, derives_from_ours, package_of

# The first pattern that matches the end of a name gives the advice.
ADVICE = {
    r"cuda\.\w+|nccl": "there is no GPU, so ask torch.cuda.is_available() first",
    r"dtype\.is_floating_point": "a dtype is NumPy's: ask the tensor, as in x.is_floating_point()",
    r"tuple\.numel": "a shape is a plain tuple: use x.size().numel() or math.prod(x.shape)",
    r"jit\.\w+|fx|export|_dynamo|_inductor": "use torch.compile for speed, and torch.onnx.export to deploy",
    r"forward_ad": "use torch.func.jvp",
    r"as_strided_?": "use unfold, expand, diagonal or indexing",
    r"(untyped_)?storage|set_|storage_offset": "use x.data = y to share memory, and x.numpy() to see it",
    r"hub\.\w+": "fetch the model's code yourself, and its weights with torch.hub.load_state_dict_from_url",
    r"ao|quantization|quantized|q(u?int\d+)|quantize_\w+": "export to ONNX, and quantise there",
    r"cpp_extension|library|_C": "write the op as a torch.autograd.Function",
    r"_foreach_\w+": "loop over the tensors, inside torch.compile if it must be fast",
    r"i?send|i?recv|rpc|fsdp|pipelining": "use the collective calls, such as broadcast and all_gather",
    r"SparseAdam": "use Adam: embeddings' gradients are dense",
    r"nested": "pad with torch.nn.utils.rnn.pad_sequence, and pass a mask",
    r"datasets\.\w+": "read the files with ImageFolder, or with a Dataset of your own",
    r"models\.\w+": "define the model in your program; torch.load opens its weights",
    r"stateless": "use torch.func.functional_call",
}
_SPELLINGS = {  # how a program written for PyTorch spells our modules; the first match counts
    "nn.data.datasets": "torchvision.datasets",
    "nn.data.transforms": "torchvision.transforms",
    "nn.models": "torchvision.models",
    "nn.detection": "torchvision.ops",
    "nn.data": "torch.utils.data",
    "nn.distributions": "torch.distributions",
    "nn": "torch.nn",
    "optim": "torch.optim",
    "autograd.": "torch.",
    "autograd": "torch.autograd",
    "numbagrad": "torch",
}


def _spelled(path: str) -> str:
    ours = next((name for name in _SPELLINGS if path.startswith(name)), "")
    return _SPELLINGS.get(ours, "") + path.removeprefix(ours)


def explanation(owner: str, name: str, present: list[str]) -> str:
    """What to tell someone who asked for `owner.name`, given the names that the owner has."""
    path = f"{owner}.{name}"
    advice = next((text for ending, text in ADVICE.items() if re.search(rf"\.({ending})$", f".{path}")), None)
    if advice is None:
        alike = difflib.get_close_matches(name, [x for x in present if not x.startswith("_")])
        advice = f"the nearest names are {', '.join(alike)}" if alike else "write it with other ops"
    return f'numbagrad has no {path}: {advice}. See "Not here" in docs/pytorch.md.'


def no_attribute(module: ModuleType, name: str) -> AttributeError:
    """The error for a name that one of our modules lacks."""
    if name.startswith("__"):  # Python's own tools ask for these all the time
        return AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return AttributeError(explanation(_spelled(module.__name__), name, dir(module)))


def explain(error: BaseException) -> None:
    """If the error is about something of PyTorch's that is missing, add a note that says so."""
    note = None
    if str(error).startswith("numbagrad has no"):
        return
    if isinstance(error, ImportError) and package_of(error.name) in {*OURS, "torch", "torchvision"}:
        wanted = re.match(r"cannot import name '(\w+)'", str(error))
        owner, name = (str(error.name), wanted[1]) if wanted else str(error.name).rpartition(".")[::2]
        note = explanation(_spelled(owner), name, dir(sys.modules.get(owner)))
    elif isinstance(error, AttributeError) and error.name:
        thing: Any = error.obj
        cls = thing if isinstance(thing, type) else type(thing)
        if isinstance(thing, ModuleType) and package_of(thing.__name__) in OURS:
            note = str(no_attribute(thing, error.name))
        elif isinstance(thing, np.dtype) or (cls, error.name) == (tuple, "numel"):
            note = explanation("tuple" if cls is tuple else "dtype", error.name, dir(thing))
        elif issubclass(cls, ag.Tensor) or (derives_from_ours(cls) and package_of(cls.__module__) in OURS):
            note = explanation(cls.__name__, error.name, dir(thing))
    if note and note not in getattr(error, "__notes__", ()):
        error.add_note(note)


def _refuse(module: ModuleType, fallback: Any, name: str) -> Any:
    try:
        if fallback is not None:
            return fallback(name)
    except AttributeError:
        pass
    raise no_attribute(module, name) from None


def install(*modules: ModuleType) -> None:
    """Have these modules, the ones in them, and any uncaught error explain what is missing."""
    inner = [x for module in modules for x in vars(module).values() if isinstance(x, ModuleType)]
    for module in {*modules, *inner}:
        if package_of(module.__name__) in {*OURS, "torchvision"}:
            vars(module)["__getattr__"] = functools.partial(_refuse, module, vars(module).get("__getattr__"))
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        explain(error)
        while traceback and traceback.tb_next and _is_launcher(traceback):
            traceback = traceback.tb_next
        show(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = hook


def _is_launcher(traceback: TracebackType) -> bool:
    """Whether the outermost frame belongs to `numbagrad run`, and not to the program."""
    frames = []
    while (step := traceback.tb_next) is not None:
        frames.append(traceback.tb_frame.f_globals.get("__name__"))
        traceback = step
    return "numbagrad.cli.run" in frames or frames[0] == "runpy"
