"""Reads the answer out of a model's reply while the reply is still arriving. Each character is looked at once."""

import json
import re

# Whole characters only. Half of a surrogate pair waits for what follows it.
_CHARACTERS = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4}|(?=[^\\]|\\[^u])))*+'
)
_LONGEST_CHARACTER = len(r"\ud83d\ude00")
_MARK = re.compile(r'["{}\[\],]')
_OPENING = re.compile(r"\s*(?:(`+[a-zA-Z]*)\s*)?")
_decode = json.JSONDecoder(strict=False).decode

Field = tuple[str | int, ...]
"""The keys and list positions that lead to a value in JSON."""


class AnswerReader:
    """`field` leads to the answer inside a JSON reply, and is empty if the reply itself is the answer."""

    def __init__(self, field: Field, trimmed: bool) -> None:
        self._field = JsonField(field) if field else None
        self._trimmed = trimmed
        self._begun = False
        self._blanks: list[str] = []

    def read(self, piece: str) -> str:
        """The part of the answer that `piece` makes certain."""
        text = self._field.read(piece) if self._field else piece
        if not self._trimmed:
            return text
        text = text if self._begun else text.lstrip()
        if not (solid := text.rstrip()):
            self._blanks.append(text)
            return ""
        held, self._blanks, self._begun = self._blanks, [text[len(solid) :]], True
        return "".join(held) + solid


class JsonField:
    """Gives the string at `path` in a JSON object, which may stand in a code fence. Other text gives nothing."""

    def __init__(self, path: Field) -> None:
        self._path = list(path)
        self._keys: list[str | int] = []
        """The way to where we are."""
        self._key: list[str] | None = None
        """Set from where a key is due until its end."""
        self._in_string = self._done = False
        self._left = ""

    def read(self, piece: str) -> str:
        if self._done:
            return ""
        text, self._left, found = self._left + piece, "", ""
        at = 0 if self._keys else self._skip_opening(text)
        while at < len(text) and not self._done:
            if self._in_string:
                at, found = self._read_string(text, at)
            elif mark := _MARK.search(text, at):
                at = mark.end()
                self._follow(mark[0])
            else:
                break
        return found

    def _skip_opening(self, text: str) -> int:
        opening = _OPENING.match(text)
        assert opening
        if opening.end() == len(text):
            self._left = (opening[1] or "")[:20]
        else:
            self._done = text[opening.end()] != "{"
        return opening.end()

    def _follow(self, mark: str) -> None:
        if mark == '"':
            self._in_string = True
            return
        if mark in "{[":
            self._keys.append("" if mark == "{" else 0)
        elif mark in "}]":
            self._keys.pop()
            self._done = not self._keys
        elif isinstance(self._keys[-1], int):
            self._keys[-1] += 1
        self._key = [] if mark in "{," and isinstance(self._keys[-1], str) else None

    def _read_string(self, text: str, at: int) -> tuple[int, str]:
        characters = _CHARACTERS.match(text, at)
        assert characters
        end, wanted = characters.end(), self._key is None and self._keys == self._path
        try:
            part = _decode(f'"{characters[0]}"')
        except ValueError:
            self._done = True
            return end, ""
        if self._key is not None:
            self._key.append(part)
        if text.startswith('"', end):
            if self._key is not None:
                self._keys[-1], self._key = "".join(self._key), None
            self._in_string, self._done = False, wanted
            return end + 1, part if wanted else ""
        self._left = text[end:]
        self._done = len(self._left) >= _LONGEST_CHARACTER
        return len(text), part if wanted else ""
