"""Files become chunks that follow their headings, lose no words, and stay as they were when others are edited."""

import random

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.documents.sync.chunks import chunked
from flowmill.documents.sync.formats import READERS
from tests.support.pdf import pdf

MARKDOWN = """---
title: Café guide
---
Welcome.

## Hours *now*

```sh
# no heading
```

Sundays
-------
Closed.

## Coming soon
"""
HTML = """<html><head><title>Guide</title><style>p {}</style></head><body><nav><h2>Menu</h2></nav>
<h1>Guide</h1><p>Tea &amp;
   <b>cake</b><script>alert(1)</script><h2>Prices</h2><table><tr><td>Tea<td>2<tr><td>Cake<td>3</table>"""


def read(ending, data, size=1000):
    return chunked(READERS[ending](data if isinstance(data, bytes) else data.encode()), size)


@pytest.mark.parametrize("saved", [MARKDOWN, "\ufeff" + MARKDOWN.replace("\n", "\r\n")])
def test_markdown_is_cut_at_its_headings(saved):
    assert read(".md", saved) == (
        "Café guide",
        [
            ("Welcome.", "Café guide", None),
            ("```sh\n# no heading\n```", "Café guide > Hours now", None),
            ("Closed.", "Café guide > Sundays", None),
            ("Coming soon", "Café guide > Coming soon", None),
        ],
    )


def test_html_gives_what_a_reader_sees():
    chunks = [("Tea & cake", "Guide", None), ("Tea | 2\nCake | 3", "Guide > Prices", None)]

    assert read(".html", HTML) == ("Guide", chunks)
    assert read(".html", '<meta charset="windows-1252"><p>café'.encode("cp1252"))[1][0].text == "café"


def test_a_pdf_gives_pages_and_bookmarks():
    data = pdf("Hello\nReturns\nThirty days", "", "Still returns", title="Terms", bookmarks=[("Returns", 0)])

    assert read(".pdf", data)[1] == [
        ("Hello", "Terms", 1),
        ("Thirty days", "Terms > Returns", 1),
        ("Still returns", "Terms > Returns", 3),
    ]
    assert read(".pdf", pdf("Only printing is barred", password=""))[1][0].text == "Only printing is barred"


@pytest.mark.parametrize(
    ("ending", "data", "code"),
    [
        (".pdf", lambda: pdf("Secret", password="x"), "pdf-encrypted"),
        (".pdf", lambda: pdf("", ""), "pdf-no-text"),
        (".pdf", lambda: pdf("Cut short")[:200], "pdf-broken"),
        (".txt", lambda: "café".encode("cp1252"), "bad-encoding"),
        (".md", lambda: "tea".encode("utf-16"), "bad-encoding"),
    ],
)
def test_an_unreadable_file_says_why(ending, data, code):
    with pytest.raises(FlowmillError, match=code):
        read(ending, data())


def test_a_stray_null_does_not_cost_a_file():
    assert [chunk.text for chunk in read(".txt", b"tea\0 time")[1]] == ["tea\0 time"]


@pytest.mark.parametrize("joint", ["\n\n", "\n", " ", ""])
def test_an_edit_to_a_long_text_changes_few_chunks(joint):
    draw = random.Random(1)
    sentences = [" ".join(f"w{draw.randrange(999)}" for _ in range(draw.randrange(5, 40))) + "." for _ in range(400)]
    before = read(".txt", joint.join(sentences))[1]
    after = read(".txt", joint.join([*sentences[:5], "A new sentence " * 9 + "here.", *sentences[5:]]))[1]

    assert "".join("".join(each.text for each in before).split()) == "".join("".join(sentences).split())
    assert 400 < sum(len(each.text) for each in before) / len(before) < max(len(each.text) for each in before) <= 1000
    assert len(set(after) - set(before)) <= 3
