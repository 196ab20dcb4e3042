"""Running script tasks in tests, and watching the processes that they start."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest

from flowmill.connectors.scripts.languages import LANGUAGES
from tests.support.definitions import install, task, workflow
from tests.support.needs import missing

# Notes its arguments and environment, and runs what the container would run.
STAND_IN = """#!{python}
import json, os, sys
with open({calls!r}, "a") as calls:
    print(json.dumps({{"arguments": sys.argv[1:], "environ": dict(os.environ)}}), file=calls)
if "no-such-image" in sys.argv:
    print("pull access denied", file=sys.stderr)
    sys.exit(125)
if sys.argv[1] == "run":
    os.execv("/bin/sh", sys.argv[-2:])
"""


class StandInDocker:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self._calls = folder, folder / "calls.jsonl"
        self._calls.touch()
        (folder / "docker").write_text(STAND_IN.format(python=sys.executable, calls=str(self._calls)))
        (folder / "docker").chmod(0o755)

    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]

    def removed_what_it_ran(self):
        run, *later = (call["arguments"] for call in self.calls())
        name = next(word for word in run if word.startswith("--name=")).removeprefix("--name=")
        return later == [["rm", "--force", "--volumes", name]]


def needs(language):
    for program in LANGUAGES[language].program[:1]:
        if not shutil.which(program):
            # Debian has neither of these two, so CI cannot install them.
            (pytest.skip if language in ("julia", "powershell") else missing)(f"{program} is not installed")


def script(language, source, name="script", inputs=(), keys=(), **config):
    config = {"language": language, "source": source} | {key.replace("_", "-"): each for key, each in config.items()}
    inputs = {key: f"$.get({key!r})" for key in inputs}
    return task("script", name, config=config, inputs=inputs, outputs={"result": "$"}, **dict(keys))


async def run_script(mill, language, source, inputs=None, **config):
    step = script(language, source, inputs=inputs or (), **config)
    await install(mill, workflow("w", step, outputs=["result"], inputs=step["inputs"]))
    return await mill.run("w", inputs or {})


async def logs(mill, run):
    return [(line.level, line.message) for line in await mill.store.runs.logs(run.id)]


async def eventually(holds):
    async with asyncio.timeout(20):
        while not holds():
            await asyncio.sleep(0.02)


def spawning(path):
    """Shell text that starts a child, and one in a process group of its own, and lists them and itself in a file."""
    own_group = "python3 -c 'import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(60)'"
    return f"echo $$ >> {path}\nsleep 60 &\necho $! >> {path}\n{own_group} >> {path} &\nwait"


async def spawned(path):
    await eventually(lambda: path.exists() and len(path.read_text().split()) == 3)
    assert len(alive(path)) == 3


def alive(path):
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(path.read_text().split())], capture_output=True)
    return [state for state in states.stdout.split() if not state.startswith(b"Z")]
