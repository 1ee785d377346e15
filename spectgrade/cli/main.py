"""The program's entry. It imports little, so that it is ready for Ctrl-C at once."""

import atexit
import gc
import io
import sys

from spectgrade.cli.interrupts import leave_at_once_on_interrupt


def main() -> None:
    leave_at_once_on_interrupt()
    from spectgrade.cli.app import app
    from spectgrade.errors import silence_libraries

    silence_libraries()
    # A file name need not fit the terminal's encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The imports make so many objects that sweeping them, also at exit, is felt.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="spectgrade")
