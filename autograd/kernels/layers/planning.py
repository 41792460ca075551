"""How a layer is cut into panels, blocks and tasks, and what each of them fetches ahead."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.nests import TASK_WORK, Locate, Nest, _Builder
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.codegen.walks import strides_along
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.layers.blocks import MOST_ROWS, Job, Variant, emit_layer
from autograd.kernels.layers.sums import Tile, emit_layer_sums
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.target import lane_count

_SUMS_IN_FLIGHT = 8  # a tile with fewer waits for its own additions
_FEWEST_ROWS = 16
_SHORT_SUM, _MOST_INLINED_STEPS = 128, 24
_NEAR_BYTES = 16 << 10  # a weight this small is not worth fetching


def tile_for(columns: int, dtype: np.dtype, is_depthwise: bool) -> Tile:
    """The tile whose panels waste least. The weight alone decides, so that programs can share its panels."""
    heights, lanes = tuning.LANEWISE_TILE_ROWS if is_depthwise else tuning.TILE_ROWS, lane_count(dtype)
    vectors = min(heights, key=lambda n: ceil_div(columns, n * lanes) * n * tuning.FMA[n])
    is_ragged = is_depthwise and columns % (vectors * lanes) > 0
    return Tile(dtype, heights[vectors][0], vectors, is_depthwise, is_ragged)


def _rows_in_a_block(rows: int, panels: int, depth: int, tile: Tile) -> int:
    """Short sums come in small blocks, so that the processor overlaps them with what follows them."""

    def cycles(block: int) -> float:
        """For one step of the depth. Going through the panel again costs as much as one more row."""
        whole, rest = divmod(block, tile.height)
        each = (whole * tile.height + 1) * tile.vectors + (rest and max(rest * tile.vectors, _SUMS_IN_FLIGHT))
        return ceil_div(ceil_div(rows, block) * panels, get_num_threads()) * each

    return min(range(1, min(rows, MOST_ROWS, max(_FEWEST_ROWS, depth // 4)) + 1), key=cycles)


class Layer(NamedTuple):
    """The detail of a product of the input, the panels, zeros, and the tables of rows and of runs."""

    length: int  # the terms of a sum
    columns: int
    tile: Tile
    runs: int
    runs_in_a_block: int
    step: int  # along a run, in bytes
    input_bytes: int
    reach: int  # from a window's middle to its end, in bytes
    rows: int = 1  # to fusion each row is a matrix, so what follows may have any loops around the columns

    def launch(self, group: Group, stored: set[Buffer], locate: Locate) -> Launch:
        """The launch of a group that starts with this product."""
        build, tile, depth, columns = _Builder(group), self.tile, self.length, self.columns
        stores, rows, panels = build.statements(stored), group.size // columns, ceil_div(columns, tile.width)
        block, line = _rows_in_a_block(rows, panels, depth, tile), tile.width * tile.dtype.itemsize
        blocks, panel_bytes = ceil_div(rows, block), depth * line
        items = blocks * panels

        # Threads share out the larger of the weight and the rows, and each reads all of the other.
        by_panels = columns > 8 * rows if tile.is_depthwise else depth * columns > rows * (depth + columns)
        moved = self.input_bytes + group.size * tile.dtype.itemsize
        sweeps = not by_panels and moved > max(tuning.CACHE_BYTES * get_num_threads(), panels * panel_bytes)
        share = ceil_div(self.input_bytes, items)
        if sweeps:
            wanted, lead = share, self.reach + 2 * panels * share
        else:
            wanted = panel_bytes * (panels * panel_bytes > _NEAR_BYTES)
            lead = panel_bytes * self.runs_in_a_block // self.runs
        tile, pace = tile.fetching(wanted, block, depth)

        if rows == 1:
            build.counts, build.kept = [1, columns], [0, 1]
        streams = tuple(map(build.describe, build.streams))
        nest = Nest(len(build.counts), 0, False, False, tile.vectors, streams, tuple(build.steps), stores)
        same = [i for x, i in build.streams.items() if not any(strides_along(x.walk, build.counts)[:-1])]
        work = group.size * depth * max(1, 8 // rows)  # few rows wait for the weight's memory
        each = ceil_div(items, min(items, build.tasks() + 3 * work // TASK_WORK))
        steps = (1, blocks) if by_panels else (panels, 1)
        job = Job(address_of(emit_layer_sums, tile), rows, blocks, panels, *steps, panel_bytes, lead, share)
        words = [each, items, block, *build.counts, *build.words(locate, False, 0), *job]
        words += self.runs, self.runs_in_a_block, self.step, pace
        is_short = depth <= _SHORT_SUM and nest.kept == 2 and not build.costly_steps()
        inlined = tile if is_short and len(nest.steps) <= _MOST_INLINED_STEPS else None
        kernel = address_of(emit_layer, Variant(nest, tuple(same), tile.is_depthwise, inlined, sweeps))
        return Launch(kernel, ceil_div(items, each), words)
