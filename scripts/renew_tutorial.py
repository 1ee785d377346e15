"""Run docs/tutorial.md, and write its output and its figure back into the docs."""

import contextlib
import doctest
import io
import re
import shutil
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def run_block(code: str, names: dict) -> str:
    lines = []
    for example in doctest.DocTestParser().get_examples(code):
        first, *rest = example.source.splitlines()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example.source, names)
        lines += [f">>> {first}", *(f"... {line}" for line in rest)]
        lines += printed.getvalue().splitlines()
    return "```pycon\n" + "\n".join(lines) + "\n```"


def main() -> None:
    page, names = DOCS / "tutorial.md", {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        blocks = re.compile(r"```pycon\n(.*?)```", re.DOTALL)
        text = blocks.sub(lambda block: run_block(block[1], names), page.read_text("utf-8"))
        shutil.copy("roc.png", DOCS / "images/tutorial.png")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
