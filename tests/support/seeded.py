"""Things for the console to show, with markup in every text that a user chooses."""

import yaml

from tests.support.definitions import compute, workflow

MARKUP = '<img src=x onerror="console.error(1)"><b>bold</b>'


def template_files(name, *, version="1.0", word="one"):
    """A template whose workflow names the secret `$SHOP_KEY`."""
    setup = {"title": f"{name} {MARKUP}", "description": MARKUP, "version": version, "value": name}
    variables = {"shop": {"key": "$SHOP_KEY"}}
    body = workflow(name, compute("say", {"word": repr(word)}), outputs=["word"], context_variables=variables)
    return {
        f"{name}/_install.yml": yaml.dump({"setup": setup, "datasets": [{"type": "workflow", "path": "main.yml"}]}),
        f"{name}/main.yml": yaml.dump(body),
        f"{name}/README.md": f"# Read me first\n\n{MARKUP} [link](javascript:alert(1)) ![](http://example.com/a.png)",
    }
