"""For editors and type checkers. At run time this is `nn.functional` itself: see `numbagrad.aliases`."""

from nn.functional import *  # noqa: F403
