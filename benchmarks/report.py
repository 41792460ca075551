"""Measurements as plain records, and those as a table and a chart."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Case, Goal, Measurement
from benchmarks.peers import OURS

Row = dict[str, Any]
_LONGEST_BAR = 6  # a longer bar is cut short, so that the others stay legible
HEADING = (
    f"  {'':<17}{'median':>10}{'spread':>8}{'ratio':>8}{'GFLOP/s':>9}{'of peak':>9}"
    f"{'first':>10}{'memory':>10}{'steady':>10}"
)


def _verdict(goal: Goal, value: float, first: float) -> dict[str, Any]:
    kind, figure = ("difference", value - first) if goal.adds else ("ratio", value / first)
    bound = f"at least {goal.least:g}" if goal.least else f"at most {goal.most:g}"
    text = f"{goal.quantity.replace('_', ' ')} {kind} of {goal.label} {bound}"
    return {"goal": text, kind: figure, "met": goal.least <= max(figure, 0) <= goal.most}


def make_row(suite: str, case: Case, found: dict[str, Measurement], crashes: Sequence[str] = ()) -> Row:
    """A case's record. An entrant's `ratio` is its time over the first entrant's."""
    first = next(iter(found.values()))
    flops = case.flops or first.flops
    entrants = {
        label: {
            "seconds": one.time,
            "spread": one.spread,
            "ratio": one.time / first.time,
            "gflops": flops / one.time / 1e9 if flops else None,
            "gigabytes_per_second": one.traffic / one.time / 1e9 if one.traffic else None,
            "peak_bytes": one.memory,
            "steady_bytes": one.steady_memory,
            "first_seconds": one.first_seconds,
            "samples": one.samples,
        }
        for label, one in found.items()
    }
    ours = {*case.rated, *[entrant.label for entrant in case.entrants if entrant.peer == OURS]}
    fastest = min(found.keys() - ours, key=lambda label: found[label].time, default=None)
    leads = {label: found[fastest].time / found[label].time for label in case.rated if fastest}
    goals = [
        _verdict(goal, getattr(found[goal.label], goal.quantity), getattr(first, goal.quantity))
        for goal in case.goals
        if goal.label in found and getattr(first, goal.quantity) is not None
    ]
    return {
        "suite": suite,
        "name": case.name,
        "group": case.group,
        "elements": case.elements,
        "unit": case.unit,
        "entrants": entrants,
        "fastest_peer": fastest if leads else None,
        "leads": leads,
        "goals": goals,
        "crashes": list(crashes),
    }


def geometric_means(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """For each group of several rows, each later entrant's mean ratio."""
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for label, entrant in list(row["entrants"].items())[1:] if row["group"] else []:
            ratios[row["group"]][label].append(entrant["ratio"])
    return {
        group: {label: statistics.geometric_mean(values) for label, values in labels.items()}
        for group, labels in ratios.items()
        if max(map(len, labels.values())) > 1
    }


def lead_lines(rows: Sequence[Row]) -> Iterator[str]:
    """For each group and rated entrant, the mean and the least of its ratios to each row's fastest peer."""
    leads = defaultdict(list)
    for row in rows:
        for label, lead in row["leads"].items():
            leads[row["group"], label].append((lead, row["name"]))
    for (group, label), found in leads.items():
        mean, (least, name) = statistics.geometric_mean(lead for lead, _ in found), min(found)
        figures = f"geometric mean {mean:.2f}, least {least:.2f} in {name.partition(' (')[0]}"
        yield f"Against the fastest peer, {group}, {label}: {figures}"


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 100 else 0}f} {unit}"


def table_lines(row: Row, peak_gflops: float) -> Iterator[str]:
    """A row's part of the table under `HEADING`."""
    yield row["name"]
    for label, one in row["entrants"].items():
        speed = f"{one['gflops']:9.0f}{one['gflops'] / peak_gflops:9.0%}" if one["gflops"] else " " * 18
        memory = "".join(f"{one[key] / 2**20:6.0f} MiB" for key in ("peak_bytes", "steady_bytes") if one[key])
        spread = f"±{one['spread']:.0%}"
        first = _duration(one["first_seconds"]) if one["first_seconds"] else ""
        line = f"  {label:<17}{_duration(one['seconds']):>10}{spread:>8}{one['ratio']:8.2f}{speed}"
        if row["unit"]:
            rates = f"{1 / one['seconds']:7.0f} {row['unit']}/s{one['gigabytes_per_second'] or 0:6.1f} GB/s"
            line = line.rstrip() + rates
        yield f"{line}{first:>10}{memory}".rstrip()
    if row["leads"]:
        leads = ", ".join(f"{label} {lead:.2f}" for label, lead in row["leads"].items())
        yield f"  against the fastest peer, {row['fastest_peer']}: {leads}"
    yield from (f"  {crash}" for crash in row["crashes"])
    for goal in row["goals"]:
        figure = goal["ratio"] if "ratio" in goal else goal["difference"]
        yield f"  {'met' if goal['met'] else 'MISSED'}: {goal['goal']} ({figure:.2f})"


def ranking_lines(rows: Sequence[Row], bandwidth: float) -> Iterator[str]:
    """Rows of one size and two entrants, the worst first. `bandwidth` is a plain copy's GB/s at that size."""
    yield f"\n{rows[0]['group']}; a plain copy moves {bandwidth:.0f} GB/s"
    yield f"{'ratio':>7}{'spread':>7}{'ours':>10}{'peer':>10}{'GB/s':>7}{'of copy':>8}"
    for row in sorted(rows, key=lambda row: [*row["entrants"].values()][-1]["ratio"]):
        ours, peer = ([*row["entrants"].values()][i] for i in (0, -1))
        spread, speed = f"±{max(ours['spread'], peer['spread']):.0%}", ours["gigabytes_per_second"] or 0
        times = f"{_duration(ours['seconds']):>10}{_duration(peer['seconds']):>10}"
        yield f"{peer['ratio']:7.2f}{spread:>7}{times}{speed:7.1f}{speed / bandwidth:8.0%}  {row['name']}"
        yield from (f"  {crash}" for crash in row["crashes"])


def ranking_summary(rows: Sequence[Row]) -> str:
    """How the rows of one size did."""
    ratios = [[*row["entrants"].values()][-1]["ratio"] for row in rows]
    counts = ", ".join(f"{sum(ratio < bound for ratio in ratios)} under {bound}" for bound in (0.9, 1.0))
    mean = statistics.geometric_mean(ratios)
    return f"{rows[0]['group']}: geometric mean {mean:.2f} of {len(rows)} rows, {counts}"


def draw_chart(rows: Sequence[Row], title: str, path: Path) -> None:
    """Bars of each entrant's time over the first's, with the spread as whiskers."""
    from matplotlib.figure import Figure

    slots = sum(len(row["entrants"]) + 1 for row in rows)
    figure = Figure((9, 1.8 + 0.16 * slots), layout="constrained")
    axes, ticks, top = figure.subplots(), [], 0
    colours: dict[str, str] = {}
    for row in rows:
        ticks.append(top + (len(row["entrants"]) - 1) / 2)
        for place, (label, one) in enumerate(row["entrants"].items(), top):
            colour = colours.setdefault(label, f"C{len(colours)}")
            length, cut = min(one["ratio"], _LONGEST_BAR), one["ratio"] > _LONGEST_BAR
            bar = axes.barh(place, length, 0.9, xerr=0 if cut else length * one["spread"], color=colour)
            text = f"{'… ' * cut}{one['ratio']:.2f}×  {label}, {_duration(one['seconds'])}"
            axes.bar_label(bar, [text], padding=3, fontsize=7)
        top += len(row["entrants"]) + 1
    axes.set_xlim(0, 1.4 * axes.dataLim.x1)
    axes.set_ylim(top - 1, -1)
    axes.set_yticks(ticks, [row["name"] for row in rows], fontsize=8)
    axes.axvline(1, color="grey", linewidth=0.6, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("time, as a multiple of the first bar's (shorter is faster)")
    axes.set_title(title, fontsize=10)
    figure.savefig(path, dpi=150)
