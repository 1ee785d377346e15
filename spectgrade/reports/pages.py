"""Filling the Jinja templates. Every page is one file that needs no network."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from spectgrade.reports import wording
from spectgrade.storage.files import write_bytes
from spectgrade.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment


def write_page(path: Path, template: str, **content: object) -> None:
    write_bytes(path, render_page(template, **content))


def render_page(template: str, **content: object) -> bytes:
    return _environment().get_template(template).render(content).encode(errors="backslashreplace")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Plain grading needs none.

    environment = Environment(
        loader=PackageLoader("spectgrade.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, version=__version__, sitting=None)
    return environment
