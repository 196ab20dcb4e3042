import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import DOCS, README, tokens
from tests.support.needs import ROOT


def links(blocks):
    parts = [part for block in blocks for part in block.children or ()]
    return [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]


@cache
def anchors(page):
    """As GitHub makes them, which numbers a heading that repeats."""
    blocks = tokens(page)
    titles = [blocks[at + 1].children for at, block in enumerate(blocks) if block.type == "heading_open"]
    texts = ["".join(part.content for part in title).lower() for title in titles]
    slugs = Counter(re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts)
    return {f"{slug}-{nth}" if nth else slug for slug, count in slugs.items() for nth in range(count)}


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    return not target.exists() or bool(url.fragment and unquote(url.fragment) not in anchors(target))


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links(tokens(page)) if is_broken(page, link)] == []


def test_the_readme_lists_every_page_once():
    blocks = tokens(README)
    start = next(at for at, block in enumerate(blocks) if block.content == "Documentation")
    assert sorted(links(blocks[start:])) == sorted(f"docs/{page.name}" for page in DOCS)
