"""Ctrl-C at exact moments of the command: a `sitecustomize` presses it as a module starts to load."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HOOK = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

def plainly():
    signal.raise_signal(signal.SIGINT)

def in_a_finalizer():
    type("Doomed", (), {{"__del__": lambda self: plainly()}})()

def in_an_extension():
    try:
        plainly()
    except KeyboardInterrupt:
        raise SystemError("initialization failed") from None

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {press}()

sys.meta_path.insert(0, Finder())
"""
COMMANDS = {"module": ["-m", "numbagrad"], "script": ["numbagrad"]}


def interrupted(folder, command, module, press="plainly"):
    (folder / "sitecustomize.py").write_text(HOOK.format(module=module, press=press))
    (folder / "numbagrad").write_text("from numbagrad.cli import main\nraise SystemExit(main())")
    paths = os.pathsep.join(map(str, [folder, Path(__file__).parents[2]]))
    result = subprocess.run(
        [sys.executable, *command, "train", "--model", "mlp", "--epochs", "1"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    return result.returncode, result.stderr


@pytest.mark.parametrize("how", COMMANDS)
@pytest.mark.parametrize("module", ["numpy", "numbagrad.cli.train"])
def test_while_the_command_loads(tmp_path, how, module):
    assert interrupted(tmp_path, COMMANDS[how], module) == (130, "numbagrad: interrupted\n")


@pytest.mark.parametrize("press", ["plainly", "in_a_finalizer", "in_an_extension"])
def test_while_it_runs(tmp_path, press):
    assert interrupted(tmp_path, COMMANDS["module"], "filelock", press) == (130, "numbagrad: interrupted\n")


def test_another_program_gets_its_keyboard_interrupt(tmp_path):
    script = "try:\n import numbagrad\nexcept KeyboardInterrupt:\n raise SystemExit(7)"
    assert interrupted(tmp_path, ["-c", script], "numpy") == (7, "")
