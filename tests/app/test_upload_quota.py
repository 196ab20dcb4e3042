import time

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import TooLarge, Unavailable
from flowmill.files.local import uploads_folder

HALF = bytes(2**19)


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(home=tmp_path / "home", environ={}, max_uploads_mb=1, keep_days=1) as mill:
        await mill.users.save("ann", "runner")
        yield mill


async def files_of_ann(mill, **limits):
    _, secret = await mill.users.issue("ann", **limits)
    return Operations(mill, await mill.users.authenticate(secret)).files


async def test_a_user_s_tokens_share_a_quota_until_the_uploads_expire(mill, monkeypatch):
    one, other, outsider = [await files_of_ann(mill, workflows=names) for names in (None, None, ["scan"])]
    for files in (one, other, outsider, outsider):
        await files.upload("a", HALF)

    for files in (one, outsider):
        with pytest.raises(TooLarge, match="max-uploads-mb"):
            await files.upload("a", b"")
    assert len(list(uploads_folder(mill.settings.home).iterdir())) == 4

    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 26 * 3600)
    await one.upload("a", HALF * 2)


async def test_an_upload_that_fails_is_not_counted(mill):
    files, folder = await files_of_ann(mill), uploads_folder(mill.settings.home)
    folder.parent.mkdir(exist_ok=True)
    folder.touch()
    with pytest.raises(Unavailable):
        await files.upload("a", HALF * 2)
    folder.unlink()
    await files.upload("a", HALF * 2)
