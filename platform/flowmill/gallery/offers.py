"""What a manifest says of its template, and what tells one template from another."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.yaml import Yaml, load_yaml, read_text
from flowmill.gallery.listings import problems_in
from flowmill.gallery.root import Root, manifest_in, real
from flowmill.gallery.scan import scan
from flowmill.gallery.sources import Opened


class Offer(NamedTuple):
    path: str
    """Of its folder in the source. Empty at the top."""
    origin: str = ""
    """The same for two installs of one template, and for no others. Empty if there is nothing to go by."""
    names: tuple[str, ...] = ()
    """What to call it, best first."""
    title: str = ""
    description: str = ""
    version: str = ""
    value: str = ""
    """The manifest's `setup.value`: by custom, its path in its gallery."""
    datasets: Sequence[tuple[str, str]] = ()
    """The type and path of each."""
    problems: Sequence[Problem] = ()


def offers_in(source: Opened) -> list[Offer]:
    below = [(source.top / manifest).parent for manifest in scan(source.top).manifests]
    return [offer_of(source, folder) for folder in ([source.top] if manifest_in(source.top) else []) + below]


def offer_of(source: Opened, folder: Path) -> Offer:
    """Never raises: a broken manifest is an offer with problems."""
    offer = Offer("" if folder == source.top else folder.relative_to(source.top).as_posix())
    if manifest := manifest_in(folder):
        root = Root(folder, shown_from=source.top)
        try:
            text = read_text(root.find(manifest.name, manifest, Position(root.shown(manifest))))
            offer = _described(offer, load_yaml(text, root.shown(manifest)))
        except FlowmillError as error:
            offer = offer._replace(problems=[source.told(problem) for problem in problems_in(error)])
    if not source.scratch:
        origin, parts = str(folder) if os.path.isabs(source.location) else source.location, folder.parts
    elif source.location:
        origin = f"{source.location.rstrip('/').removesuffix('.git')}\n{offer.path}"
        parts = (source.name, *Path(offer.path).parts)
    else:
        # An upload has no address. Manifests are copied from one another, so all that describes it has to agree.
        parts = Path(offer.path or source.name or offer.value or offer.title.lower()).parts
        origin = "\n".join(["", offer.path or source.name, offer.value, offer.title]) if parts else ""
    names = (re.sub(r"[^\w.-]+", "-", "-".join(parts[-count:])).strip("-.")[:100] or "template" for count in (1, 2))
    return offer._replace(origin=origin, names=tuple(names))


def readme_in(folder: Path) -> str:
    """Empty if the template has none that can be read."""
    try:
        return read_text(Root(real(folder)).find("README.md", folder / "README.md", Position("")))
    except FlowmillError:
        return ""


def _described(offer: Offer, yaml: Yaml) -> Offer:
    top = yaml.value if isinstance(yaml.value, dict) else {}
    setup = top["setup"] if isinstance(top.get("setup"), dict) else {}
    title, description, version, value = (
        "" if setup.get(key) is None else yaml.text(setup, key) for key in ("title", "description", "version", "value")
    )
    entries = top.get("datasets") or setup.get("datasets")
    sound = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    datasets = [(yaml.text(entry, "type"), yaml.text(entry, "path")) for entry in sound]
    return offer._replace(title=title, description=description, version=version, value=value, datasets=datasets)
