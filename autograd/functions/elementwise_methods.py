"""The methods that `Tensor` and `Value` get from the functions in `elementwise.py`.

Type checkers and searches find them in `elementwise_methods.pyi`, which `python docs/reference.py` writes.
"""

from autograd.core.elementwise_op import ValueMethod
from autograd.functions.elementwise import FUNCTIONS
from autograd.functions.in_place import in_place


class TensorMethods:
    """Each function, and its in-place form unless it is a test such as `isnan`."""

    __slots__ = ()


class ValueMethods:
    """Each function, or the record that it only applies: a call more would cost as much as the arithmetic."""

    __slots__ = ()


_IN_PLACE = {function: in_place(function) for function in FUNCTIONS.values()}
for name, function in FUNCTIONS.items():
    setattr(TensorMethods, name, function)
    if not name.startswith("is"):
        setattr(TensorMethods, name + "_", _IN_PLACE[function])
    record = getattr(function, "record", None)
    setattr(ValueMethods, name, ValueMethod(record, like=function) if record else function)
