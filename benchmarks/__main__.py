"""Time numbagrad beside its peers: same threads, separate processes, interleaved turns."""

import argparse
import contextlib
import dataclasses
import io
import json
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from autograd.kernels import get_num_threads
from benchmarks import machine, report, worker
from benchmarks.harness import Case, Harness
from benchmarks.peers import OURS, PACKAGES, is_installed
from benchmarks.suites import SUITES, layers, ops
from tests.test_autograd.table.growth import LAYOUTS

FORMAT_VERSION = 1


def _parser() -> argparse.ArgumentParser:
    suites = "\n".join(f"  {name:<13}{cases.__doc__}" for name, cases in SUITES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"suites:\n{suites}\n\n{layers.SHAPE_HELP}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="the suites to run, or all (default: models)")
    add("--shape", action="append", default=[], help="time a layer of your own; may be repeated")
    add(
        "--only",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="only the rows with one of these in their name",
    )
    add(
        "--peers", nargs="*", choices=PACKAGES, default=list(PACKAGES), help="default: all that are installed"
    )
    add("--seconds", type=float, help="the time to spend on each peer in each row")
    add("--rounds", type=int, help="the least number of turns that each peer takes")
    add("--threads", type=int, default=get_num_threads(), help="default: %(default)s")
    add("--seed", type=int, default=0, help="of the sizes in ops, fields, overhead and shapes")
    add("--ops", nargs="+", default=[".*"], metavar="REGEX", help="in the ops suite, such as sum 'linalg.*'")
    add("--sizes", nargs="+", type=int, default=ops.SIZES, metavar="N", help="default: %(default)s elements")
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="in the ops suite (default: all)")
    add("--models", type=int, default=8, help="in the shapes suite (default: %(default)s)")
    add("--images", type=Path, metavar="FILE", help="an IDX file to feed the models suite, in place of noise")
    add("--list", action="store_true", help="print the rows' names, and time nothing")
    add("--warm", action="store_true", help="run numbagrad's side once to compile it, and time nothing")
    add("--check", action="store_true", help="run all sides once and compare results, and time nothing")
    add("--json", type=Path, metavar="FILE", help="write all figures here")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios here (.svg, .png or .pdf)")
    return parser


def _select(options: argparse.Namespace) -> Iterator[tuple[str, Case]]:
    names = (
        list(SUITES) if "all" in options.suites else options.suites or ([] if options.shape else ["models"])
    )
    if unknown := [name for name in names if name not in SUITES]:
        raise ValueError(f"there is no suite {unknown[0]!r}: choose from {', '.join(SUITES)} or all")
    peers = [OURS] if options.warm else [OURS, *options.peers]
    cases = [("kernels", case) for shape in options.shape for case in layers.cases_for(shape)]
    for suite, case in cases + [(name, case) for name in names for case in SUITES[name](options)]:
        if any(text.lower() in case.name.lower() for text in options.only):
            entrants = [entrant for entrant in case.entrants if entrant.peer in peers]
            seconds, rounds = options.seconds or case.seconds, options.rounds or case.least_rounds
            yield suite, dataclasses.replace(case, entrants=entrants, seconds=seconds, least_rounds=rounds)


def _check(options: argparse.Namespace) -> None:
    for name in "seconds", "rounds", "threads", "models":
        if (value := getattr(options, name)) is not None and not 0 < value < float("inf"):
            raise ValueError(f"--{name} must be positive")
    if min(options.sizes) < 16 or options.seed < 0:
        raise ValueError("--sizes must be at least 16, and --seed at least 0")
    for pattern in options.ops:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"--ops takes regular expressions, and {pattern!r} is none: {error}") from None
    for path in filter(None, [options.json, options.chart]):
        if not path.parent.is_dir():
            raise ValueError(f"the folder of {path} does not exist")
    if options.images and not options.images.is_file():
        raise ValueError(f"--images needs an IDX file, and {options.images} is no file")
    if options.chart and options.chart.suffix not in (".svg", ".png", ".pdf"):
        raise ValueError("--chart must end in .svg, .png or .pdf")


def _check_only(cases: list[tuple[str, Case]], harness: Harness) -> bool:
    """Run each row once. Returns whether all ran, with results that agree."""
    failures = 0
    for _, case in cases:
        case.entrants = [entrant for entrant in case.entrants if is_installed(entrant.peer)]
        try:
            harness.check(case)
        except (worker.BenchmarkError, worker.Crash) as error:
            failures += 1
            crashed = isinstance(error, worker.Crash)
            print(f"FAILED {case.name}: {error}" if crashed else f"FAILED {error}", file=sys.stderr)
            if crashed:
                harness.close()
    print(f"{len(cases) - failures} of {len(cases)} rows ran")
    return not failures


def _summarize(rows: list[report.Row], bandwidths: dict[int, float]) -> None:
    rankings = {size: ranked for size in bandwidths if (ranked := [r for r in rows if r["elements"] == size])}
    for size, ranked in rankings.items():
        print(*report.ranking_lines(ranked, bandwidths[size]), sep="\n")
    print("", *map(report.ranking_summary, rankings.values()), sep="\n")
    for group, ratios in report.geometric_means([row for row in rows if not row["elements"]]).items():
        means = ", ".join(f"{peer} {mean:.2f}" for peer, mean in ratios.items())
        print(f"Geometric mean ratio, {group}: {means}")
    for line in report.lead_lines(rows):
        print(line)


def _run(cases: list[tuple[str, Case]], options: argparse.Namespace, harness: Harness) -> bool:
    """Print the table and write the files. Returns whether every row could be timed."""
    wanted = list(dict.fromkeys(entrant.peer for _, case in cases for entrant in case.entrants))
    absent = [peer for peer in wanted if not is_installed(peer)]
    host = machine.describe(harness, [peer for peer in wanted if peer not in absent])
    title = f"{host['processor']}, {host['threads']} threads, measured peak {host['peak_gflops']:.0f} GFLOP/s"
    print(title, ", ".join(f"{name} {version}" for name, version in host["versions"].items()), sep="\n")
    if absent:
        print(f"Not installed, and left out: {', '.join(absent)}")
    print("The ratio is the peer's time over numbagrad's, or over the first line's.", flush=True)
    if not all(case.elements for _, case in cases):
        print("GFLOP/s count convolutions as if done directly.\n", report.HEADING, sep="\n", flush=True)
    sizes = dict.fromkeys(case.elements for _, case in cases if case.elements)
    host["bandwidth"] = {size: machine.bandwidth(harness, size) for size in sizes}
    rows = []
    with contextlib.suppress(KeyboardInterrupt):  # what has been timed is still reported
        for suite, case in cases:
            case.entrants = [entrant for entrant in case.entrants if entrant.peer not in absent]
            try:
                rows.append(report.make_row(suite, case, *harness.measure(case)))
                if not case.elements:
                    print(*report.table_lines(rows[-1], host["peak_gflops"]), sep="\n", flush=True)
            except worker.BenchmarkError as error:
                print(f"FAILED {error}", file=sys.stderr)
                harness.close()
    _summarize(rows, host["bandwidth"])
    means = report.geometric_means(rows)
    if options.json:
        record = {"version": FORMAT_VERSION, "machine": host, "absent": absent, "rows": rows, "means": means}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    if options.chart and rows:
        report.draw_chart(rows, title, options.chart)
    return len(rows) == len(cases)


def main() -> int:
    """Run the command. The exit status is 1 if a row failed or the peers' results differ."""
    parser = _parser()
    options = parser.parse_args()
    try:
        _check(options)
        cases = list(_select(options))
    except ValueError as error:
        parser.error(str(error))
    if not cases:
        parser.error("no row matches the filters; --list shows the names")
    if options.list:
        print(*(f"{suite}: {case.name}" for suite, case in cases), sep="\n")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a code page may lack the tables' signs
    worker.use_threads(options.threads)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no stopped worker is left behind
    with contextlib.closing(Harness(options.threads)) as harness:
        if options.warm or options.check:
            return 0 if _check_only(cases, harness) else 1
        return 0 if _run(cases, options, harness) else 1


if __name__ == "__main__":
    sys.exit(main())
