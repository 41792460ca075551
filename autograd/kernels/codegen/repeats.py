"""Costly work that a trace does twice, as derivatives of derivatives do, is done once and then copied."""

from collections.abc import Hashable, Sequence

from autograd.kernels.codegen.primitives import COSTLY
from autograd.kernels.codegen.trace import COPY, PRODUCT, UNFUSED, Access, Buffer, Statement
from autograd.kernels.codegen.walks import merged


def without_repeats(statements: Sequence[Statement]) -> list[Statement]:
    """The statements, with copies in place of the repeats. Most of those copies have no reader left."""
    contents: dict[Buffer, object] = {}  # equal for buffers that are known to hold the same
    first: dict[Hashable, tuple[Access, object]] = {}
    copied: set[Buffer] = set()
    result = []

    def meaning(x: object) -> Hashable:
        return (contents.get(x.buffer, x.buffer), x.offset, x.walk) if type(x) is Access else repr(x)

    for statement in statements:
        function, target, operands, *rest = statement
        buffer, content = target.buffer, object()
        if function not in UNFUSED and not statement.pattern and target.walk == merged([(buffer.size, 1)]):
            key = function, buffer.dtype, *map(meaning, operands), *rest
            earlier, held = first.get(key, (target, None))
            if held is None or contents[earlier.buffer] is not held or earlier.buffer is buffer:
                first[key] = target, content
            else:
                content = held
                if function in (*COSTLY, PRODUCT) or any(x.buffer in copied for x in statement.reads):
                    statement = Statement(COPY, target, (earlier,), (buffer.dtype,), statement.size)
                    copied.add(buffer)
        contents.update({x: content if x is buffer else object() for x in statement.written})
        result.append(statement)
    return result
