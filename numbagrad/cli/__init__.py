"""The `numbagrad` command. Each subcommand is a module with `register(commands)`; see docs/command.md."""

import argparse
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from nn import parallel
from numbagrad import interrupts
from numbagrad.cli import draw, export, predict, run, train

COMMANDS = [train, predict, export, draw, run]

# What bad input, a full disk or a missing extra raises. Anything else is a fault, and keeps its traceback.
EXPECTED_ERRORS = (OSError, ValueError, RuntimeError, FloatingPointError, MemoryError, ImportError)


class UsageError(ValueError):
    """The arguments make no sense."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A failure is one line on standard error."""
    argv = sys.argv[1:] if argv is None else argv
    if run.names_a_program(argv):
        run.run(argv[1:])
        return 0
    parser = _Parser(
        prog="numbagrad",
        description="Train image classifiers, draw backward graphs and run PyTorch programs.",
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("numbagrad"))
    commands = parser.add_subparsers(title="commands", required=True)
    for command in COMMANDS:
        command.register(commands)

    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that cannot be encoded must not stop a run
    ranks = 1
    try:
        with interrupts.unwinding():
            ranks = parallel.world_size()
            args = parser.parse_args(argv)
            args.run(args)
            sys.stdout.flush()
        return 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        return 141
    except KeyboardInterrupt as interrupt:
        status, message = interrupts.STATUS, str(interrupt) or "interrupted"
    except EXPECTED_ERRORS as error:
        status, message = 2 if isinstance(error, UsageError) else 1, _describe(error)
    if ranks > 1:
        parallel.fail(f"numbagrad: {message}")
    print(f"numbagrad: {message}", file=sys.stderr)
    return status


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        text = f"{error.filename}: {error.strerror}"
    else:
        text = f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)
    return " ".join(line.strip() for line in text.splitlines())
