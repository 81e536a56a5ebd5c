import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_xdist_setupnodes():
    """Each worker has a core of its own, so more BLAS threads would only wait for each other."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def unavailable(reason):
    """Skip for want of something outside the project, except in CI, which must have it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference():
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        unavailable("../shared/reference is absent")
    return folder


@pytest.fixture
def auto():
    return pd.read_csv(ROOT / "examples" / "auto.csv")


@pytest.fixture
def mtcars():
    return pd.read_csv(ROOT / "examples" / "mtcars.csv")


@pytest.fixture
def eight():
    return pd.DataFrame(
        {
            "y": [3, 5, 4, 8, 9, 8, 13, 14],
            "x": [1, 2, 3, 4, 5, 6, 7, 8],
            "z": [2, 7, 1, 8, 2, 8, 1, 8],
            "g": list("aabbccdd"),
            "w": [1, 2, 1, 3, 1, 2, 4, 1],
        }
    )
