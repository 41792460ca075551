"""For editors and type checkers. At run time this is `nn.data` itself: see `numbagrad.aliases`."""

from nn.data import *  # noqa: F403
