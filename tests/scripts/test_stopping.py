import asyncio
import os
import subprocess
import sys

import pytest

from flowmill import Flowmill
from tests.support.definitions import install, workflow, write
from tests.support.scripts import alive, eventually, run_script, script, spawned, spawning

BOTH_RUNNERS = pytest.mark.parametrize("config", [{}, {"image": "ubuntu"}], ids=["process", "docker"])


@BOTH_RUNNERS
async def test_cancel_leaves_no_process_or_container(mill, docker, tmp_path, config):
    await install(mill, workflow("w", script("shell", spawning(tmp_path / "ids"), **config)))
    active = await mill.start("w")
    await spawned(tmp_path / "ids")
    await mill.engine.cancel(active.run.id)
    await active.result()
    assert alive(tmp_path / "ids") == []
    assert not config or docker.removed_what_it_ran()


@BOTH_RUNNERS
async def test_a_timeout_leaves_no_process_or_container(mill, docker, tmp_path, config):
    running = asyncio.create_task(
        run_script(mill, "shell", spawning(tmp_path / "ids"), keys={"timeout": "3s"}, **config)
    )
    await spawned(tmp_path / "ids")
    assert "time" in (await running).error.code
    assert alive(tmp_path / "ids") == []
    assert not config or docker.removed_what_it_ran()


@BOTH_RUNNERS
async def test_killing_flowmill_leaves_no_process_or_container(docker, tmp_path, config):
    path = write(tmp_path / "project", workflow("w", script("shell", spawning(tmp_path / "ids"), **config)))
    environ = os.environ | {"FLOWMILL_HOME": str(tmp_path / "home"), "PATH": f"{docker.folder}:{os.environ['PATH']}"}
    with subprocess.Popen([sys.executable, "-m", "flowmill", "run", path], cwd=path.parent, env=environ) as flowmill:
        try:
            await spawned(tmp_path / "ids")
        finally:
            flowmill.kill()
    await eventually(lambda: not alive(tmp_path / "ids") and not list(tmp_path.glob("home/runs/*/scripts/*/*/launch")))
    await eventually(lambda: not config or docker.removed_what_it_ran())


async def test_what_a_script_leaves_running_ends_with_it(mill, tmp_path):
    run = await run_script(mill, "shell", f"sleep 60 &\necho $! > {tmp_path}/ids")
    assert (run.error, alive(tmp_path / "ids")) == (None, [])


async def test_what_it_leaves_in_another_process_group_ends_too(mill, tmp_path):
    ids = tmp_path / "ids"
    until_listed = f'until [ "$(wc -l < {ids})" -eq 3 ]; do sleep 0.05; done'
    run = await run_script(mill, "shell", spawning(ids).removesuffix("wait") + until_listed)
    assert (run.error, alive(ids)) == (None, [])


async def test_an_image_never_runs_on_the_host_unasked(tmp_path):
    for asked in (False, True):
        environ = {"PATH": str(tmp_path)}
        async with Flowmill(home=tmp_path / "home", environ=environ, containers_as_processes=asked) as mill:
            run = await run_script(mill, "shell", f": > {tmp_path}/ran", image="ubuntu")
        assert ((tmp_path / "ran").exists(), run.error and run.error.code) == (asked, None if asked else "no-docker")


@pytest.mark.parametrize(("image", "code"), [("no-such-image", "container-not-started"), ("--privileged", "bad-image")])
async def test_a_bad_image_is_named_as_the_cause(mill, image, code):
    assert (await run_script(mill, "shell", "true", image=image)).error.code == code
