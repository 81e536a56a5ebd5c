"""The benchmark's simulations, fewer times. Each bound allows for 2.5 standard errors of that."""

import pytest

from benchmarks.calibration import CASES, coverage

RUNS = 100


@pytest.mark.parametrize("name", CASES)
def test_a_default_interval_covers(name):
    _, least, most = CASES[name]
    slack = [2.5 * (bound * (1 - bound) / RUNS) ** 0.5 for bound in (least, most)]
    assert least - slack[0] <= coverage(name, RUNS) <= most + slack[1]
