"""What pip installs as `sardonyx`: it hands over to the C++ program inside the package."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from sardonyx import _core


def main() -> NoReturn:
    os.execv(Path(_core.__file__).with_name("sardonyx"), ["sardonyx", *sys.argv[1:]])
