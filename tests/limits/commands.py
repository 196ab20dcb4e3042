"""docs/cli.md and docs/testing.md"""

import os
import subprocess
import sys

from flowmill.access.redaction import Redactor
from flowmill.testing.recording import Recording
from tests.cli.test_create import BAD, GOOD
from tests.limits.limit import MB, Refused, limit
from tests.support.provider import Provider


@limit(5, "not a task type", far=50)
def drafts(size, folder):
    with Provider() as provider:
        provider.script(*(f"```yaml\n{each}```\n" for each in [BAD] * (size - 1) + [GOOD]))
        command = [sys.executable, "-m", "flowmill", "create", "label reviews"]
        done = subprocess.run(command, cwd=folder, env=os.environ | provider.environ, capture_output=True, text=True)
        assert len(provider.chats) == 5
    if done.returncode:
        raise Refused(done.stderr)
    assert (folder / done.stdout.strip()).read_text() == GOOD


@limit(5 * MB - 200, "5 MB", over=5 * MB, far=50 * MB)
async def recording_size(size, folder):
    async def reply():
        return "x" * size

    recording = Recording(folder / "a.yml", is_being_made=True)
    recording.redactor = Redactor(None)
    await recording.make("a", {}, reply)
    recording.save("a test", 0)
    replayed = Recording(folder / "a.yml", is_being_made=False)
    replayed.redactor = Redactor(None)
    assert replayed.replay("a", {}).returns == "x" * size
