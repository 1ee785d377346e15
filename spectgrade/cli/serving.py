"""The commands `serve` and `view`, which run until they are told to stop."""

import logging
import signal
import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, echo
from typer.core import TyperCommand

import spectgrade
from spectgrade.cli import options
from spectgrade.cli.terminal import working


class WithSeveralTitles(TyperCommand):
    """Reads `--allow A B` as `--allow A --allow B`, which is all that typer knows."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for word in args:
            before = ["", "", *spelt_out]
            after_title = before[-2] == "--allow" or before[-1].startswith("--allow=")
            if after_title and not word.startswith("-"):
                spelt_out.append("--allow")
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def serve(
    context: Context,
    model: options.ModelName,
    out: options.Out,
    allow: Annotated[list[str], Option(metavar="AE...", help="The AE titles that may call.")],
    host: Annotated[str, Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="P", help="The port to listen on.")] = 11112,
    ae_title: Annotated[str, Option(metavar="T", help="The node's own title.")] = "SPECTGRADE",
    send: Annotated[
        str | None, Option(metavar="AE@HOST:PORT", help="Where the results go.")
    ] = None,
    site: Annotated[
        str | None, Option(metavar="NAME", help="Which of the model's cameras sends the scans.")
    ] = None,
    show_names: options.ShowNames = False,
    colour_map: options.ColourMap = "inferno",
    tls_cert: Annotated[
        Path | None, Option(metavar="PEM", help="The node's certificate, to use TLS both ways.")
    ] = None,
    tls_key: Annotated[Path | None, Option(metavar="PEM", help="Its private key.")] = None,
    tls_ca: Annotated[
        Path | None, Option(metavar="PEM", help="Require certificates that this CA has signed.")
    ] = None,
    keep_days: Annotated[
        float | None,
        Option(metavar="N", help="Remove delivered scans from the spool after N days."),
    ] = None,
) -> None:
    """Run a DICOM node that grades what it is sent, and sends the results on."""
    stop = _stopped_by_signals()
    logging.getLogger("spectgrade").setLevel(logging.INFO)
    with working():
        spectgrade.serve(**context.params, stop=stop)


def view(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of grade, measure or serve.")],
    port: Annotated[int, Option(metavar="P", help="The port.", show_default="any free one")] = 0,
    browser: Annotated[bool, Option(help="Open the link in the default browser.")] = True,
) -> None:
    """Read, correct and conclude in the browser, with everything saved in the folder."""

    def announce(link: str) -> None:
        echo("Open this link, and keep it to yourself. Ctrl-C stops the server.", err=True)
        echo(link)

    stop = _stopped_by_signals()
    with working():
        spectgrade.view(folder, port=port, browser=browser, on_ready=announce, stop=stop)


def _stopped_by_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
