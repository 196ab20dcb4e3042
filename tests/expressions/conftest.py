from dataclasses import dataclass

import pytest

from flowmill.expressions.python import compile_expression


@dataclass
class Scope:
    state: dict

    def secret(self, name):
        return {"API_KEY": "s3cret"}.get(name)


@pytest.fixture(scope="session")
def names():
    return Scope({"year": 2024, "team-name": "O'Neil", "ids": [1, 2], "code": "'+str(1/0)+'", "meta": {"n": 1}})


@pytest.fixture(scope="session")
def run(names):
    return lambda source, value=None: compile_expression(source)(value, names)
