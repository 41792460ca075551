"""Marks for the tests that need what some systems lack."""

import os
import sys
import tempfile
from pathlib import Path

import pytest


def _files_can(check):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "a")).touch()
        try:
            return check(file)
        except OSError:
            return False


def _be_linked(file):
    (link := file.with_name("link")).symlink_to(file)
    return link.is_symlink()


HAS_SYMLINKS = _files_can(_be_linked)
TELLS_CASES_APART = _files_can(lambda file: not file.with_name("A").exists())

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such files or signals")
