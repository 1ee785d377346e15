"""Progress and messages go to standard error, so that standard output holds only results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich import progress as bars
from rich.console import Console

from spectgrade.cli.main import INTERRUPTED, wind_up_on_interrupt
from spectgrade.errors import SpectgradeError
from spectgrade.tasks import Progress

UNUSABLE = 2
SOME_REFUSED = 3


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        _say(self._console, record.getMessage(), "yellow")


def _say(console: Console, text: str, style: str) -> None:
    console.out(text, style=style, highlight=False)


@contextmanager
def working() -> Iterator[Progress]:
    """Show progress bars and the library's warnings, and turn its errors into exit codes."""
    console = Console(stderr=True)
    messages, library = _Messages(console), logging.getLogger("spectgrade")
    library.addHandler(messages)
    try:
        with _progress_bars(console) as progress:
            yield progress
    except (SpectgradeError, OSError) as error:
        _say(console, f"Error: {error}", "red")
        raise typer.Exit(UNUSABLE) from None
    except KeyboardInterrupt:
        _say(console, "Interrupted. Repeat the call, without --overwrite, to go on.", "yellow")
        raise typer.Exit(INTERRUPTED) from None
    finally:
        library.removeHandler(messages)


@contextmanager
def _progress_bars(console: Console) -> Iterator[Progress]:
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
    )
    running: dict[str, bars.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in running:
            wind_up_on_interrupt()
            if not display.disable:  # Not before, since leaving at once would leave no cursor.
                display.start()
            running[stage] = display.add_task(stage, total=total)
            if display.disable:  # A log file gets a line per stage instead of a bar.
                _say(console, f"{stage} ({total})", "none")
        display.update(running[stage], completed=done)
        if done == total:
            del running[stage]

    try:
        yield report
    finally:
        if display.live.is_started:
            display.stop()
