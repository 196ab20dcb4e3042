"""The Flowmill that a command works on."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from flowmill.app.mill import Flowmill


@asynccontextmanager
async def opened(*, keeps: bool = False) -> AsyncIterator[Flowmill]:
    """That of the project around the current folder.

    Only a command that `keeps` something makes a home. Others get a passing one where there is none, or a look at
    the runs would leave `.flowmill/` in any folder, and so make a project of it.
    """
    mill = Flowmill()
    with ExitStack() as stack:
        if not keeps and not mill.settings.home.exists():
            from tempfile import TemporaryDirectory

            mill = Flowmill(stack.enter_context(TemporaryDirectory(prefix="flowmill-")), mill.settings.project)
        async with mill:
            yield mill
