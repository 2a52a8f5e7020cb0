"""The build under test, and running programs from tests."""

import ctypes
import subprocess
from pathlib import Path
from typing import Any

from sardonyx import _core

BUILD = Path(_core.__file__).parents[2]
"""The folder that holds libsardonyx.so, the command and python/."""

SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")


def call(*command: object, status: int = 0, **options: Any) -> str:
    """Runs a program that must end with `status`. Returns its output, then its error output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, capture_output=True, text=True, errors="replace", timeout=900, check=False, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr
