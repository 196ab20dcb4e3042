"""A project made from the template s3-batch-inference."""

import re

from flowmill.app.scaffold import make_project

AGENT = "s3-batch-inference"


def agent_project(folder, changes=None):
    """Edits the agent's file as its README says to."""
    make_project(AGENT, folder)
    file = folder / "agents" / f"{AGENT}.yml"
    for key, value in (changes or {}).items():
        text, found = re.subn(rf"(?m)^( +{key}:) \S+", rf"\1 {value}", file.read_text(), count=1)
        assert found, key
        file.write_text(text)
    return folder
