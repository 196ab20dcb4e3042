"""docs/scripts.md, and the processes of docs/connectors.md"""

from tests.limits.limit import MB, Refused, cap, limit, mill_in
from tests.limits.runs import outputs_of
from tests.support.definitions import install, task, workflow
from tests.support.plugins import plugin, run_tasks
from tests.support.scripts import logs, run_script

LINE = 1024


def lines_logged(lines, size):
    """A log that was cut says so."""
    count = sum(message.count("x" * (LINE - 1)) for _, message in lines)
    assert any("left out" in message for _, message in lines) == (count < size)
    return count


async def printed(folder, size, redirection):
    async with mill_in(folder) as mill:
        run = await run_script(mill, "shell", f"yes {'x' * (LINE - 1)} | head -n {size} {redirection}")
        outputs_of(run)
        return lines_logged(await logs(mill, run), size)


@cap(MB // LINE, far=100_000)
async def script_log(size, folder):
    return await printed(folder, size, "")


@cap(MB // LINE, far=100_000)
async def script_error_log(size, folder):
    return await printed(folder, size, ">&2")


@cap(64, far=2 * 10**6)
async def connector_log(size, folder):
    (kit := folder / "kit").mkdir()
    (kit / "a.yml").write_text("connector: {name: a, filetype: pyscript, filename: a.py}")
    printing = f"for _ in range({size}): print('x' * {LINE - 1})"
    (kit / "a.py").write_text(f"def go(request):\n    {printing}\n    return {{'status': True}}")
    async with mill_in(folder) as mill:
        await mill.install(kit / "a.yml")
        await install(mill, workflow("a", task("connector", "a", connector={"name": "a", "command": "go"})))
        outputs_of(run := await mill.run("a"))
        return lines_logged(await logs(mill, run), size)


@limit(16_384, "not exported", far=10**6)
async def exported_value(size, folder):
    """A longer one is the shell's alone."""
    async with mill_in(folder) as mill:
        run = await run_script(mill, "shell", "echo ${#a} $(sh -c 'echo ${#a}')", {"a": "x" * size})
    own, exported = map(int, outputs_of(run)["result"].split())
    assert own == size
    if exported != size:
        raise Refused("not exported")


async def reported(folder, script):
    async with mill_in(folder) as mill:
        runner = {"type": "io.kestra.plugin.core.runner.Process"}
        outputs_of(run := await run_tasks(mill, plugin("scripts.shell.Script", "a", script=script, taskRunner=runner)))
        return await logs(mill, run)


@cap(10_000, far=10**6)
async def script_reports(size, folder):
    lines = await reported(folder, f"""yes '::{{"logs": [{{"message": "here"}}]}}::' | head -n {size}""")
    assert any("left out" in message for _, message in lines) == (size > 10_000)
    return sum(message == "here" for _, message in lines)


@limit(127 * MB, "max-result-mb", over=128 * MB + 1, far=2000 * MB)
async def script_vars(size, folder):
    text = f"head -c {size} /dev/zero | tr '\\0' x"
    assert not await reported(folder, f"""printf '::{{"outputs": {{"a": "'; {text}; echo '"}}}}::'""")
