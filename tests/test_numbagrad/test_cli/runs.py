"""Running the command, and reading what it wrote."""

import json
import signal
import subprocess
import sys
import time

from safetensors.numpy import load_file

from numbagrad.cli import main

COMMAND = [sys.executable, "-m", "numbagrad"]
# The signal that ends a process at once, and its status afterwards.
KILL, KILLED = (signal.SIGTERM, 1) if sys.platform == "win32" else (signal.SIGKILL, -signal.SIGKILL)


def numbagrad(*arguments):
    return main([str(argument) for argument in arguments])


def metrics(folder):
    path = folder / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def outcome(folder):
    """Every bit of the weights, and every figure but the time."""
    weights = {name: array.tobytes() for name, array in load_file(folder / "model.safetensors").items()}
    return weights, [record | {"seconds": None} for record in metrics(folder)]


def signal_when(arguments, moment, number):
    """Start the command, and send it a signal as soon as `moment()`. Returns its status and its errors."""
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not moment():
            time.sleep(0.0005)
        process.send_signal(number)
        errors = process.communicate()[1]
    return process.returncode, errors
