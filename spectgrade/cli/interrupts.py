"""Ctrl-C. Raised inside an import, it can turn into any other error, or be swallowed."""

import os
import signal

INTERRUPTED = 130


def leave_at_once_on_interrupt() -> None:
    """For the start, when there is no work to wind up."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)


def wind_up_on_interrupt() -> None:
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _leave(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)
