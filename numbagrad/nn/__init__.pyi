"""For editors and type checkers. At run time this is `nn` itself: see `numbagrad.aliases`."""

from nn import *  # noqa: F403
