import pytest

from tests.support.batches import batches_in


@pytest.fixture
async def batches(tmp_path):
    async with batches_in(tmp_path) as batches:
        yield batches
