import os
from contextlib import ExitStack

import pytest

from flowmill import Flowmill

# No test may find the developer's keys or settings, look up cloud metadata, or report to anyone.
for name in list(os.environ):
    if name.endswith(("_API_KEY", "_BASE_URL")) or (name.startswith("FLOWMILL_") and "_TEST_" not in name):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
)


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run on MongoDB and Temporal, with workers")


def pytest_configure(config):
    config.addinivalue_line("markers", "one_machine(reason): not run with --cluster")
    if config.option.cluster:
        from tests.support.on_cluster import every_mill_on_cluster

        stack = ExitStack()
        stack.enter_context(every_mill_on_cluster())
        config.add_cleanup(stack.close)


def pytest_collection_modifyitems(config, items):
    if config.option.cluster:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("one_machine")])
        items[:] = [item for item in items if not item.get_closest_marker("one_machine")]


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    if item.config.option.cluster:
        from tests.support.on_cluster import release

        release()


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(home=tmp_path / "home", environ={}) as mill:
        yield mill


@pytest.fixture
def outside():
    from tests.support.probe import Outside

    return Outside()
