"""`torch.types`: names for annotations."""

from autograd import device

Number = int | float | bool
Device = device | str | int | None
