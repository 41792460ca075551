"""For editors and type checkers. At run time this is `optim.lr_scheduler` itself: see `numbagrad.aliases`."""

from optim.lr_scheduler import *  # noqa: F403
