import os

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


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(home=tmp_path / "home", environ={}) as mill:
        yield mill


@pytest.fixture
def outside():
    from tests.support.probe import Outside

    return Outside()
