"""Finds the code in a page of the docs, and runs it as a reader would: in order, in one directory.

A block's language says what is done with it:

    python, r   It runs, and its assertions must hold. A page's Python blocks share their variables.
    sh          Its commands run, and must succeed.
    console     So must each command after a `$`, and it must print what follows it.
    json        It must be what the block before it printed, apart from times.
    sql         It runs on the database at DATABASE_URL.
    js          It runs as a tab of the server that the page's Python has defined.
    rust        It is a doctest, so src/lib.rs must include the page.
    text        It is a picture.
"""

import ast
import contextlib
import inspect
import io
import json
import os
import re
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def tokens(page):
    """Yield the page's blocks, and the inline parts of each, such as code and links."""
    for token in MarkdownIt().enable("table").parse((ROOT / page).read_text()):
        yield token
        yield from token.children or []


def run(*command, input=""):
    """Give what a program prints, on both streams."""
    done = subprocess.run(
        command, input=input, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}"
    return done.stdout


def shell(script):
    return run("bash", "-euo", "pipefail", "-c", script)


class Reader:
    """`names` are the Python variables that the page takes for granted."""

    def __init__(self, page, names, is_excused):
        self.page, self.names, self.is_excused = page, names, is_excused
        self.printed = None

    async def read(self):
        for block in tokens(self.page):
            if block.type not in ("fence", "code_block"):
                continue
            self.line = block.map[0] + 1
            follow = getattr(self, f"follow_{block.info}", None)
            assert follow, f"{self.page}:{self.line} needs one of the languages in {__file__}"
            if inspect.isawaitable(result := follow(block.content)):
                await result

    async def follow_python(self, code):
        # With the blank lines, a traceback shows the page's own.
        padded = "\n" * self.line + code
        program = compile(padded, ROOT / self.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if awaitable := eval(program, self.names):
                await awaitable
        self.printed = output.getvalue()

    def follow_sh(self, code):
        lines = [line for line in code.splitlines() if not self.is_excused(line)]
        self.printed = shell("\n".join(lines))

    def follow_console(self, code):
        before, *steps = re.split(r"^\$ ", code, flags=re.MULTILINE)
        assert not before, f"{self.page}:{self.line} must start with a command"
        for step in steps:
            command, shown = step.split("\n", 1)
            printed = shell(command)
            assert printed == shown, f"{command} printed:\n{printed}"

    def follow_json(self, code):
        printed, shown = (json.loads(TIME.sub("", text)) for text in (self.printed, code))
        assert printed == shown, f"{self.page}:{self.line} should show:\n{self.printed}"

    def follow_sql(self, code):
        run("psql", os.environ["DATABASE_URL"], "-qXv", "ON_ERROR_STOP=1", input=code)

    def follow_r(self, code):
        if not self.is_excused(code):
            self.printed = run("Rscript", "-", input=code)

    def follow_js(self, code):
        Path("node_modules").mkdir(exist_ok=True)
        Path("node_modules/turntree").symlink_to(ROOT / "js")
        tab = Path(__file__).with_name("manual_tab.mjs").read_text()
        Path("tab.mjs").write_text(tab.replace("// The page's code goes here.", code))

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["node", "tab.mjs"], **pipes) as node:
            print(json.dumps(self.names["on_connect"]()), file=node.stdin, flush=True)
            for report in node.stdout:
                print(json.dumps(self.names["on_report"](report)), file=node.stdin, flush=True)
        assert node.returncode == 0

    def follow_rust(self, _code):
        assert f'#[doc = include_str!("../{self.page}")]' in (ROOT / "src/lib.rs").read_text()

    def follow_text(self, _picture):
        pass
