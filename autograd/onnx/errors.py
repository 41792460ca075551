"""What export raises and warns of, and where in the user's code that arose."""

import sys
from types import FrameType

_LIBRARIES = {"autograd", "contextlib", "nn", "numpy", "optim"}


class ExportError(RuntimeError):
    """A call cannot be written as an ONNX model that gives its results."""


class ExportWarning(UserWarning):
    """The exported model refuses some sizes, or has another opset than was asked for."""


def is_users(frame: FrameType) -> bool:
    """Whether the frame runs code from outside this library."""
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def users_line() -> str:
    """The innermost line of the user's that is running, as `file:line`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.replace(chr(92), '/').rpartition('/')[2]}:{frame.f_lineno}"
