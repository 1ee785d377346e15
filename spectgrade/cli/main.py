"""The program's entry. It imports little, so that it is ready for Ctrl-C at once."""

import atexit
import gc
import io
import os
import signal
import sys

INTERRUPTED = 130


def main() -> None:
    _leave_at_once_on_interrupt()
    from spectgrade.cli.app import app
    from spectgrade.running.process import prepare_process

    prepare_process()
    # A file name need not fit the terminal's encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # Sweeping all the imports' objects at exit would be felt.
    app(prog_name="spectgrade")


def _leave_at_once_on_interrupt() -> None:
    """Make Ctrl-C exit outright. Raised inside an import, it can become any error, or be lost."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)


def wind_up_on_interrupt() -> None:
    """Make Ctrl-C raise KeyboardInterrupt again, once there is work to wind up."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _leave(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)
