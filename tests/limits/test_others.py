from pathlib import Path

from tests.limits.others import ELSEWHERE


def test_the_tests_that_are_counted_exist():
    for test in ELSEWHERE:
        file, name = test.split("::")
        assert f"def {name}(" in (Path(__file__).parents[1] / file).read_text(), test
