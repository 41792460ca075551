"""`torch.utils` and `torchvision.utils`."""

from nn import data
from nn.data import make_grid, save_image
from numbagrad.utils import checkpoint

__all__ = ["checkpoint", "data", "make_grid", "save_image"]
