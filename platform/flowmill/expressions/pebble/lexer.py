"""Source text to tokens."""

import re
from typing import NamedTuple, NoReturn

from flowmill.core.problem import FlowmillError

_OPENER = re.compile(r"\{([{%#])(-?)")
_RAW = re.compile(r"\s*(raw|verbatim)\s*(-?)%\}")
_SPACE = re.compile(r"\s*")
_TOKEN = re.compile(
    r"(?P<name>[^\W\d]\w*)|(?P<number>[0-9]{1,100}(?:\.[0-9]+|L)?)|(?P<string>'(?:[^'\\]|\\.)*+')"
    r"|(?P<sign>\?\?\??|\.\.|[=!<>]=|[-+*/%<>=~|?:.,()\[\]{}])",
    re.DOTALL,
)
_QUOTED = re.compile(r'(?:[^"\\#]|\\.|#(?!\{))*+', re.DOTALL)
_SPELLINGS = {"&": "write 'and'", "!": "write 'not'", "'": "close the quote"}
_SPELLINGS |= dict.fromkeys("“”„\u2018\u2019", "write plain quotes in place of curly ones")


class Token(NamedTuple):
    kind: str  # text, name, number, string, sign, open, close or end
    text: str
    start: int
    end: int


class Lexer:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens: list[Token] = []
        self.at = 0

    def fail(self, cause: str, fix: str, offset: int, code: str = "template-syntax") -> NoReturn:
        line, column = self.source.count("\n", 0, offset) + 1, offset - self.source.rfind("\n", 0, offset)
        raise FlowmillError(code, f"{cause} (line {line}, column {column} of the template)", fix)

    def read(self) -> list[Token]:
        while opener := _OPENER.search(self.source, self.at):
            raw = _RAW.match(self.source, opener.end()) if opener[1] == "%" else None
            self._text(opener.start(), trim=bool(opener[2]) and not (raw and raw[1] == "raw"))
            self.at = opener.end()
            if opener[1] == "#":
                self._comment(opener.start())
            elif raw:
                self._raw(raw)
            else:
                self._add("open", "{" + opener[1], self.at)
                self._code("}}" if opener[1] == "{" else "%}")
        self._text(len(self.source), trim=False)
        self._add("end", "", self.at)
        return self.tokens

    def _add(self, kind: str, text: str, end: int) -> None:
        self.tokens.append(Token(kind, text, self.at, end))
        self.at = end

    def _text(self, end: int, trim: bool) -> None:
        text = self.source[self.at : end]
        if text := text.rstrip() if trim else text:
            self._add("text", text, end)

    def _go(self, offset: int, trim: bool) -> None:
        self.at = space.end() if trim and (space := _SPACE.match(self.source, offset)) else offset

    def _comment(self, start: int) -> None:
        end = self.source.find("#}", self.at)
        if end < 0:
            self.fail("'{#' opens a comment that never ends", "add '#}', or wrap it in {% raw %}...{% endraw %}", start)
        self._go(end + 2, self.source[end - 1] == "-")

    def _raw(self, tag: re.Match[str]) -> None:
        closer = re.compile(rf"\{{%(-?)\s*end{tag[1]}\s*(-?)%\}}").search(self.source, tag.end())
        if not closer:
            self.fail(f"'{tag[1]}' never ends", f"add {{% end{tag[1]} %}}", self.at)
        trims = tag[1] == "verbatim"  # `raw` accepts the dashes and ignores them
        self._go(tag.end(), trims and bool(tag[2]))
        self._text(closer.start(), trims and bool(closer[1]))
        self._go(closer.end(), trims and bool(closer[2]))

    def _code(self, closer: str) -> None:
        """Read up to `closer`, which does not count inside a map's braces."""
        source, start, braces = self.source, self.at, 0
        while True:
            self._go(self.at, trim=True)
            if braces <= 0 and source.startswith((closer, "-" + closer), self.at):
                trim = source[self.at] == "-"
                self._add("close", closer, self.at + trim + len(closer))
                return self._go(self.at, trim and closer != "}")
            if self.at == len(source):
                self.fail("a tag is never closed", f"add '{closer}'", start)
            if source[self.at] == '"':
                self._quoted()
            elif token := _TOKEN.match(source, self.at):
                kind, text = str(token.lastgroup), token[0]
                braces += (text == "{") - (text == "}")
                self._add(kind, text[1:-1].replace("\\'", "'") if kind == "string" else text, token.end())
            else:
                fix = _SPELLINGS.get(source[self.at], "remove it, or put it in quotes")
                self.fail("a character is out of place", fix, self.at)

    def _quoted(self) -> None:
        """Read "a#{b}c" as the tokens: 'a', #{, b, }, 'c'."""
        start, skip = self.at, 1
        while piece := _QUOTED.match(self.source, self.at + skip):
            closed = self.source.startswith('"', piece.end())
            self._add("string", piece[0].replace('\\"', '"'), piece.end() + closed)
            if closed:
                return
            if not self.source.startswith("#{", self.at):
                break
            self._add("sign", "#{", self.at + 2)
            self._code("}")
            skip = 0
        self.fail("a string is never closed", "close the quote", start)
