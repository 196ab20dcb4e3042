"""Installs are offline, from a wheel that is built here."""

import asyncio
import importlib.util
import os
import zipfile

import pytest

from flowmill.core.problem import FlowmillError
from tests.support.connectors import script

USE = "def use(request):\n    import millstone\n    return {'status': True, 'data': millstone.__file__}\n"


@pytest.fixture
def environ(tmp_path):
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "millstone-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("millstone.py", "")
        wheel.writestr("millstone-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: millstone\nVersion: 1.0\n")
        wheel.writestr("millstone-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("millstone-1.0.dist-info/RECORD", "")
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PIP_CONFIG_FILE": os.devnull}


async def test_declared_packages_are_installed_once_and_only_for_those_who_ask(harness, environ, tmp_path):
    first, second = harness(environ=environ), harness(environ=environ)
    inline = script('# /// script\r\n# dependencies = ["millstone >= 1"]\r\n# ///\r\n' + USE)
    listed = script(USE, packages=["millstone>=1"])
    [path] = set(await asyncio.gather(first.call(listed, "use"), first.call(listed, "use"), second.call(inline, "use")))

    assert path.startswith(str(tmp_path / "environments"))
    assert (first.caller.lines + second.caller.lines).count("installing millstone>=1") == 1
    with pytest.raises(FlowmillError, match="missing-package"):
        await first.call(script(USE), "use")


async def test_a_failed_install_says_why_and_is_tried_again(harness, environ, tmp_path):
    mill, definition = harness(environ=environ), script(USE, packages=["millstone"])
    (tmp_path / "wheels").rename(tmp_path / "away")
    with pytest.raises(FlowmillError, match="No matching distribution found for millstone"):
        await mill.call(definition, "use")
    (tmp_path / "away").rename(tmp_path / "wheels")
    assert await mill.call(definition, "use")


@pytest.mark.parametrize("pip", ["sys.executable, '-m', 'pip'", "'pip'"])
async def test_a_script_that_runs_pip_leaves_our_environment_alone(harness, environ, tmp_path, pip):
    source = f"import subprocess, sys\nsubprocess.check_call([{pip}, 'install', 'millstone'])\n{USE}"
    assert (await harness(environ=environ).call(script(source), "use")).startswith(str(tmp_path / "environments"))
    assert importlib.util.find_spec("millstone") is None


async def test_requests_needs_no_declaring(mill, api):
    source = "import requests\ndef get(r): return {'status': True, 'data': requests.get(r['url']).json()}"
    assert await mill.call(script(source), "get", {"url": api.url}) == {"ok": True}
