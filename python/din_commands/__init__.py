"""Starts din's programs, which the wheel holds in din/bin. Importing din itself would delay each by that of pyarrow."""

import os
import signal
import sys
from collections.abc import Callable


def __getattr__(name: str) -> Callable[[], None]:
    """Returns the entry point of the program with that name."""
    if not name.startswith("din_"):
        raise AttributeError(name)
    program = os.path.join(os.path.dirname(os.path.dirname(__file__)), "din", "bin", name)

    def run() -> None:
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        try:
            os.execv(program, [program, *sys.argv[1:]])
        except OSError as error:
            sys.exit(f"error: {program}: {error.strerror}.\n  Run scripts/build.sh packages, and install din again.")

    return run
