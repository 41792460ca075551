"""What the transforms do once their random choices are made, as in `torchvision.transforms.functional`.

An image is a Pillow image or a tensor (..., H, W). A tensor keeps its dtype and its gradient, and the
result never shares its memory.
"""

from nn.data.transforms import basics, colour, warps
from nn.data.transforms.basics import *  # noqa: F403
from nn.data.transforms.colour import *  # noqa: F403
from nn.data.transforms.resampling import InterpolationMode as InterpolationMode
from nn.data.transforms.warps import *  # noqa: F403

__all__: list[str] = []
__all__ += basics.__all__
__all__ += colour.__all__
__all__ += warps.__all__
