"""`numbagrad run`: run a program that was written for PyTorch."""

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from typing import NoReturn

from numbagrad import interrupts


def register(commands: argparse._SubParsersAction) -> None:
    """Add the subcommand, for its help. `main` hands a program's arguments to `run` unparsed."""
    text = "Run a program in which `torch` and `torchvision` are numbagrad, in its child processes too."
    parser = commands.add_parser(
        "run",
        help="run a PyTorch program with no edit",
        description=text,
        usage="%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]",
    )
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("script", metavar="SCRIPT", nargs="?", help="a Python file")
    program.add_argument("-m", metavar="MODULE", help="a module, as for `python -m`")
    parser.set_defaults(run=lambda args: parser.error("the program must come first"))


def names_a_program(arguments: Sequence[str]) -> bool:
    """Whether a command line is `run SCRIPT ...` or `run -m MODULE ...`."""
    command, *rest = arguments or [""]
    rest = rest[1:] if rest[:1] == ["-m"] else rest
    return command == "run" and bool(rest) and not rest[0].startswith("-")


def run(arguments: Sequence[str]) -> None:
    """Run the program as `python` would. Its exceptions and its exit status are its own."""
    from numbagrad.running import stand_ins

    is_module = arguments[0] == "-m"
    program, *rest = arguments[is_module:]
    if not is_module and not os.path.exists(program):
        _refuse(f"{program}: No such file or directory")
    sys.argv[:] = program, *rest
    sys.path[: not sys.flags.safe_path] = [os.getcwd() if is_module else _folder_of(program)]
    stand_ins.install()
    interrupts.leave_to_python()
    if not is_module:
        runpy.run_path(os.path.abspath(program), run_name="__main__")
    elif importlib.util.find_spec(program.partition(".")[0]) is None:
        _refuse(f"there is no module named {program}")
    else:
        runpy.run_module(program, run_name="__main__", alter_sys=True)


def _folder_of(script: str) -> str:
    return os.path.realpath(script) if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))


def _refuse(message: str) -> NoReturn:
    print(f"numbagrad: {message}", file=sys.stderr)
    sys.exit(2)
