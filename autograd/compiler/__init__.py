"""`ag.compile`: a call of ordinary code, replayed as one native program.

A call runs as always (`tracing.py`), while a tape notes what is done to arrays (`tape.py`), and a watch notes
what its Python can have read or changed (`watch.py`). The tape becomes a list of launches (`program.py`). The
watch becomes guards, which decide whether a later call may replay them (`replay.py`). `compiled.py` has the
policy.
"""

from autograd.compiler.compiled import Compiled, compile, disable, is_compiling
from autograd.compiler.refusal import CompileError, CompileWarning

__all__ = ["CompileError", "CompileWarning", "Compiled", "compile", "disable", "is_compiling"]
