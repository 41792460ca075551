"""For editors and type checkers. At run time this is `optim` itself: see `numbagrad.aliases`."""

from optim import *  # noqa: F403
