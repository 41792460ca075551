"""The rows of a card: values and gradients as elements, as ranges and norms, or as a sparkline."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from autograd.viz import text
from autograd.viz.recording.source import Site
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene.folding import MOST_USES
from autograd.viz.scene.picture import Bar, Cell, Row, Scale
from autograd.viz.summary import Summary, joined

_LABELS, _NORMS = 48, 62  # the widths of two columns, in points
_MOST_BARS = 50
_LINEAR_SPREAD = 100  # a sparkline with a wider one gets a log scale


def gradient_cell(words: str, step: int, style: str = "gradient") -> Cell:
    """Text that the page leaves blank until a step of backward."""
    return Cell(words, "fault" if "NaN" in words or "inf" in words else style, timeline=((step, words),))


def labelled(label: str, words: str, style: str = "value", right: Sequence[Cell] = ()) -> Row:
    """A label, with some text next to it."""
    return Row([Cell(label, width=_LABELS), Cell(words, style)], right)


def warning_row(words: str, site: Site | None = None) -> Row:
    """A finding on a card."""
    return Row([Cell(f"⚠ {text.shorten(words)}", "warning")], [Cell(str(site), "place")] if site else ())


def shared_row(vertex: Vertex, uses: Sequence[Use]) -> Row:
    """Such as `shared, use 3 of 50`."""
    first = vertex.uses.index(uses[0]) + 1
    which = f"use {first}" if len(uses) == 1 else f"uses {first}–{first + len(uses) - 1}"
    return Row([Cell(f"shared, {which} of {len(vertex.uses):,}")])


def port_of(use: Use) -> str:
    """The name of the row that shows a contribution."""
    return f"u{use.target.index}_{use.position}"


# The scalar and the tensor view


def fits(summary: Summary) -> bool:
    """Whether the elements are few enough to print: up to four rows of four, or one row of six."""
    if summary.elements is None or summary.size == 0:
        return False
    rows, columns = _grid(summary).shape
    return (rows == 1 and columns <= 6) or (len(summary.shape) == 2 and max(rows, columns) <= 4)


def _grid(summary: Summary) -> np.ndarray:
    return np.reshape(summary.elements, (-1, summary.shape[-1] if summary.shape else 1))


def value_and_gradient(vertex: Vertex, tainted: bool, with_parts: bool = True) -> list[Row]:
    """All that is known of a vertex. If it is `tainted`, its bad elements stand out."""
    tinted = _bad_places(vertex) if tainted else set()
    rows = _value_rows(vertex, tainted, tinted) + _gradient_rows(vertex, tinted, with_parts)
    if vertex.shape:  # give all the elements one width
        lengths = [len(cell.text) for row in rows if len(row.right) > 1 for cell in row.right]
        width = 14 + 7 * max(lengths, default=0)
        rows = [row._replace(right=[cell._replace(width=width) for cell in row.right]) for row in rows]
    return rows


def _bad_places(vertex: Vertex) -> set[int]:
    """The elements that are bad here or, at an origin, in what it sent."""
    summaries = [vertex.value, vertex.grad, *(use.contribution for use in vertex.inputs if use.blame)]
    alike = [s for s in summaries if s and s.shape == vertex.shape != () and fits(s)]
    return {int(at) for summary in alike for at in np.flatnonzero(~np.isfinite(summary.elements))}


def _element_rows(label: str, cells: list[Cell], columns: int, tinted: Collection[int] = ()) -> list[Row]:
    cells = [cell._replace(tinted=at in tinted) for at, cell in enumerate(cells)]
    return [
        Row([Cell("" if at else label)], cells[at : at + columns]) for at in range(0, len(cells), columns)
    ]


def _value_rows(vertex: Vertex, tainted: bool, tinted: set[int]) -> list[Row]:
    value, plain = vertex.value, "muted" if vertex.constant else "value"
    alarming = "fault" if tainted else plain  # a mask of −inf is no cause for alarm
    if value is None:
        return []
    if fits(value):
        grid = _grid(value)
        cells = [Cell(text.number(x), plain if np.isfinite(x) else alarming) for x in grid.ravel().tolist()]
        return _element_rows("value", cells, grid.shape[1], tinted)
    if value.bad:
        return [Row([Cell("value")], [Cell(text.damage(value), alarming)])]
    return [Row([Cell("|range|" if value.dtype.kind == "c" else "range")], [Cell(text.extent(value), plain)])]


def _gradient_rows(vertex: Vertex, tinted: set[int], with_parts: bool) -> list[Row]:
    grad, step = vertex.grad, vertex.complete_at
    if grad is None:
        return []
    if not fits(grad):
        label, words = ("grad", text.damage(grad)) if grad.bad else ("‖grad‖", text.number(grad.norm))
        return [Row([Cell(label)], [gradient_cell(words, step)])]
    grid = _grid(grad)
    cells = [gradient_cell(text.number(x), step) for x in grid.ravel().tolist()]
    parts = _part_rows(vertex, grad) if with_parts and len(grid) == 1 else []
    if len(parts) < 2:
        return _element_rows("grad", cells, grid.shape[1], tinted)
    if not grad.shape:
        cells = [cells[0]._replace(timeline=_partial_sums(vertex, grad))]
    return [*parts, _element_rows("grad (sum)", cells, len(cells), tinted)[0]._replace(ruled=True)]


def _part_rows(vertex: Vertex, grad: Summary) -> list[Row]:
    """A row for each contribution, if all of them are known."""
    parts = [(use, use.contribution) for use in vertex.uses[:MOST_USES] if use.contribution]
    if not 0 < len(parts) == len(vertex.uses):
        return []
    rows: list[Row] = []

    def add(label: str, elements: np.ndarray, step: int, port: str = "") -> None:
        words = [text.number(x, signed=bool(rows)) for x in np.ravel(elements).tolist()]
        rows.append(Row([Cell(label)], [gradient_cell(x, step, "part") for x in words], port))

    for use, part in parts:
        add(f"from {text.shorten(use.target.name)}", part.elements, use.target.step, port_of(use))
    if not grad.bad and not any(part.bad for _, part in parts):
        # Another pass, something outside the drawing, or `zero_grad` has had a part in the gradient.
        rest = grad.elements - sum(part.elements * np.float64(1) for _, part in parts)
        if np.abs(rest).max() > 1e-5 * (grad.norm + sum(part.norm for _, part in parts)):
            add(
                "zeroed since" if grad.all_zero and not vertex.record.recorded else "from elsewhere",
                rest,
                vertex.complete_at,
            )
    return rows


def _partial_sums(vertex: Vertex, grad: Summary) -> tuple[tuple[int, str], ...]:
    """A scalar's gradient as its contributions land."""
    sums, so_far = {}, 0.0
    for use in sorted(vertex.uses, key=lambda use: use.target.step):
        so_far += use.contribution.item() if use.contribution else 0
        sums[use.target.step] = text.number(so_far)
    sums[vertex.complete_at] = text.number(grad.item())
    return tuple(sums.items())


# The module view


def norm_cells(grad: Summary | None, step: int, scale: Scale | None) -> list[Cell]:
    """A gradient's norm, with a swatch of its colour."""
    if grad is None:
        return []
    cell = gradient_cell(text.norm(grad), step, "norm" if scale else "gradient")
    level = scale.level(grad.norm) if scale and not grad.bad else None
    return [Cell("‖grad‖"), cell._replace(width=_NORMS, level=level)]


def shape_and_norm(label: str, vertex: Vertex, tainted: bool, scale: Scale | None) -> list[Row]:
    """A vertex in one row, and a second if a NaN or inf passes through it."""
    value, right = vertex.value, norm_cells(vertex.grad, vertex.complete_at, scale)
    if value is not None and not value.shape:
        return [labelled("value", text.number(value.item()), "fault" if value.bad else "value", right)]
    rows = [labelled(label, text.shape(vertex.shape), right=right)]
    if value is not None and value.bad and tainted:
        rows.append(labelled("", text.damage(value), "fault"))
    return rows


def total_row(leaves: Sequence[Vertex], scale: Scale | None) -> Row:
    """The size and the gradient of all the leaves inside a closed card."""
    label = "params" if any(leaf.role == "parameter" for leaf in leaves) else "leaves"
    grads = [leaf.grad for leaf in leaves if leaf.grad]
    right = norm_cells(joined(grads) if grads else None, max(leaf.complete_at for leaf in leaves), scale)
    return labelled(label, f"{sum(math.prod(leaf.shape) for leaf in leaves):,}", right=right)


def sparkline(outputs: Sequence[Vertex], noun: str, scale: Scale | None) -> list[Row]:
    """The norm of the gradient at each repeat's output. If they are many, a bar is the largest of several."""
    grads = [output.grad for output in outputs if output.grad]
    if len(grads) < len(outputs):
        return []
    each = -(-len(grads) // _MOST_BARS)
    shown = [worst(grads[at : at + each]) for at in range(0, len(grads), each)]
    norms = [grad.norm for grad in shown if 0 < grad.norm < math.inf and not grad.bad] or [1.0]
    low, high = min(norms), max(norms)
    logarithmic = high > _LINEAR_SPREAD * low

    def bar(grad: Summary, output: Vertex) -> Bar:
        if grad.bad or grad.norm > high:
            return Bar(1, None, output.complete_at)
        height = grad.norm / high
        if logarithmic and grad.norm > 0:
            height = float(np.interp(math.log(grad.norm), np.log([low, high]), [0.08, 1]))
        return Bar(height, scale.level(grad.norm) if scale else 2, output.complete_at)

    label = Cell(text.join(", ", f"‖grad‖ by {noun}", logarithmic and "log scale"))
    ends = gradient_cell(f"{text.norm(grads[0])} … {text.norm(grads[-1])}", outputs[0].complete_at, "product")
    return [Row([label, ends], ruled=True, bars=list(map(bar, shown, outputs[::each])))]


def worst(grads: Sequence[Summary]) -> Summary:
    """One that is not finite, or else the largest."""
    return max(grads, key=lambda grad: (grad.bad, grad.norm))
