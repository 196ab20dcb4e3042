"""argparse, with a fix for the commonest slips, and no value dropped in silence."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from typing import Any

from flowmill.core.problem import nearest


class _Once(Action):
    """argparse would keep only the last of `--from a --from b`."""

    _given: Any = None

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        if option and self._given not in (None, values):
            raise ArgumentError(self, "may be given only once")
        self._given = values
        setattr(namespace, self.dest, values)


class Parser(ArgumentParser):
    """For one command line."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, _Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, left = super().parse_known_args(args, namespace)
        if not self.get_default("intermixed"):  # which takes two rounds. An action's parser knows its own options
            self.refuse(left)
        return parsed, left

    def refuse(self, words: list[str]) -> None:
        """Exits if there are any. They are what no argument took."""
        if words:
            fix = self._fix(words[0].partition("=")[0])
            self.error(f"unrecognized arguments: {' '.join(words)[:200]}\n  fix: {fix}")

    def _fix(self, word: str) -> str:
        if not word.startswith("-"):
            return "put a glob, or a value with spaces, in quotes"
        takes_inputs = self.get_default("pairs") is not None
        otherwise = f"give an input as {word.lstrip('-')}=VALUE" if takes_inputs else f"see `{self.prog} --help`"
        close = nearest(word.lstrip("-"), [option.lstrip("-") for option in self._option_string_actions], otherwise)
        return close.replace("write '", "write '--")
