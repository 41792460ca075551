"""What `import torch` finds in a child process of `numbagrad run`. It replaces itself with the stand-in."""

import sys
from pathlib import Path

# The program's folder comes first on the path, and may have an `nn` or an `optim` of its own.
sys.path.insert(0, str(Path(__file__).parents[4]))
try:
    from numbagrad.running import stand_ins
finally:
    del sys.path[0]

stand_ins.install()
