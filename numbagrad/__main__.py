"""`python -m numbagrad` is the `numbagrad` command."""

import sys

from numbagrad.cli import main

if __name__ == "__main__":
    sys.exit(main())
