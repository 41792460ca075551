"""numba's compiler, less the work that kernels gain nothing from.

numba optimises every function three times over and makes machine code of it, even of one that is only ever
inlined. Here a helper is just tidied, and a kernel is optimised once, with its helpers inside.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes


class KernelLibrary(codegen.JITCodeLibrary):
    """The code of a kernel."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class HelperLibrary(KernelLibrary):
    """The code of a helper, which stays IR."""

    def _run(self, *names: str) -> None:
        passes = binding.create_new_module_pass_manager()
        for name in names:
            getattr(passes, f"add_{name}_pass")()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        self._run("sroa", "instruction_combine", "simplify_cfg")

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "internal"
        self._run("global_dead_code_eliminate")
        super()._finalize_final_module()


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes so many objects that searching them for cycles would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def pipeline(library: type, lower: type = lowering.Lower) -> type:
    """The compiler that lowers a function with `lower`, into a `library`."""

    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(typed_passes.NativeLowering):
        _name = f"numbagrad_lowering_into_{library.__name__}"
        lowering_class = lower

        def run_pass(self, state: Any) -> bool:
            state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
            return super().run_pass(state)

    class Compiler(compiler.CompilerBase):
        @_without_collections()
        def compile_extra(self, function: Any) -> Any:
            return super().compile_extra(function)

        def define_pipelines(self) -> list[Any]:
            steps = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            steps.passes = [
                (Lowering if step is typed_passes.NativeLowering else step, about)
                for step, about in steps.passes
            ]
            steps.finalize()
            return [steps]

    return Compiler
