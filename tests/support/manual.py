"""The manual's pages, and a reader who types what they say."""

import os
import re
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.needs import ROOT

README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
STAYS = "# keeps running"


class Block(NamedTuple):
    language: str
    text: str
    line: int
    heading: str


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, heading=""):
    """The examples of a page, or those under the headings that start so."""
    found, title, parts = [], "", tokens(ROOT / page)
    for at, part in enumerate(parts):
        if part.type == "heading_open":
            title = parts[at + 1].content
        elif part.type == "fence" and title.startswith(heading):
            found.append(Block(part.info, part.content, part.map[0] + 1, title))
    return found


class Reader:
    """Has one shell's folder and variables. `own` maps a page's placeholders to what this reader writes instead."""

    def __init__(self, scratch):
        self.folder, self._scratch = scratch / "work", scratch
        self.folder.mkdir()
        self.environ = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        self.own = {"flowmill serve": "flowmill serve --port 0"}
        self.running = None

    def follow(self, examples):
        """Saves each file and types each command. Gives what the commands wrote to stdout."""
        assert examples
        printed = ""
        for example in examples:
            text = example.text
            for placeholder, own in self.own.items():
                text = text.replace(placeholder, own)
            if example.language == "sh":
                printed += self.type(text)
            else:
                path = self.folder / re.match(r"# (\S+)\n", text)[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        return printed

    def type(self, text):
        """Every command must succeed. A last one that keeps running is left to, once it serves or its run pauses."""
        *first, last = text.splitlines()
        if last.endswith(STAYS):
            printed = self.type("\n".join(first)) if first else ""
            self._start(last)
            return printed
        state = self._scratch / "variables"
        script = f"{text}\nenv -0 > {state}"
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.folder, env=self.environ, capture_output=True, text=True
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, f"{text}\n{done.stdout}\n{done.stderr}"
        self.environ = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        self.folder = Path(self.environ["PWD"])
        return done.stdout

    def wait_for(self, condition):
        """While the last command keeps running."""
        while not (found := condition()):
            assert self.running.poll() is None, self._log.read_text()
            time.sleep(0.05)
        return found

    def _start(self, command):
        self._log = self._scratch / "running.log"
        with self._log.open("w") as log:
            words = ["bash", "-c", f"exec {command}"]
            self.running = subprocess.Popen(words, cwd=self.folder, env=self.environ, stdout=log, stderr=log)
        ready = self.wait_for(lambda: re.search(r"Serving on (\S+),|runs answer (\w+) ", self._log.read_text()))
        self.own |= {"http://127.0.0.1:8080": ready[1]} if ready[1] else {" ID ": f" {ready[2]} "}

    def close(self):
        if self.running:
            self.running.kill()
            self.running.wait()
