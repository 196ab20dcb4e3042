"""Progress on a terminal: a few lines that are redrawn, and wiped at the end."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from flowmill.cli.output import one_line, safe

if TYPE_CHECKING:
    from flowmill.cli.progress import Activity

MOST_ROWS = 8
TEXT_LINES = 6
MARGIN = 4  # room for the terminal's ^C, which would else wrap and leave a line unwiped


class Screen:
    """Everything is drawn as `Text`, in which brackets are not markup."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    def draw(self, activities: Sequence["Activity"]) -> None:
        # Among many child runs, the counts say the most.
        shown = activities if len(activities) <= MOST_ROWS else sorted(activities, key=lambda a: not a.progress)
        table = Table.grid(padding=(0, 1))
        for activity in shown[:MOST_ROWS]:
            progress = activity.progress
            table.add_row(
                self._spinner,
                Text(one_line(activity.label), no_wrap=True, overflow="ellipsis"),
                ProgressBar(progress.total, progress.done, width=20) if progress else "",
                Text(activity.amount(), no_wrap=True),
                Text(activity.elapsed(), style="dim", no_wrap=True),
            )
        parts: list[RenderableType] = [table]
        parts += [Text(f"  {pace}") for activity in shown[:MOST_ROWS] if (pace := activity.pace())]
        width = max(self._console.width - MARGIN, 1)
        if text := next((activity.text for activity in activities if activity.text), ""):
            parts += Text(safe(text), style="dim").wrap(self._console, width)[-TEXT_LINES:]
        self._live.update(Constrain(Group(*parts), width), refresh=True)

    def note(self, line: str) -> None:
        """Print above the moving lines."""
        with suppress(OSError):
            self._console.print(Text(line), soft_wrap=True)

    def close(self) -> None:
        with suppress(OSError):  # the terminal has hung up
            self._live.stop()
