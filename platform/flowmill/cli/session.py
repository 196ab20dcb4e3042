"""The Flowmill that a command works on: this folder's, or a server."""

import os
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from shlex import quote
from typing import TYPE_CHECKING, TypeAlias

from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations

if TYPE_CHECKING:
    from flowmill.client import AsyncClient

Surface: TypeAlias = "Operations | AsyncClient"
"""Both have the same subjects and methods."""


@asynccontextmanager
async def connected(args: Namespace, *, keeps: bool = False) -> AsyncIterator[Surface]:
    if args.url:
        from flowmill.client import AsyncClient

        async with AsyncClient(args.url) as client:
            yield client
    else:
        async with opened(keeps=keeps) as mill:
            yield Operations(mill)


def program(args: Namespace) -> str:
    """How a command that we suggest must begin, to reach the same Flowmill."""
    return "flowmill" if args.url == os.environ.get("FLOWMILL_URL", "").strip() else f"flowmill --url {quote(args.url)}"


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
