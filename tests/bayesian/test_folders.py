"""With no usable home folder, each way into PyMC or ArviZ works or names a remedy that does."""

import os
import subprocess
import sys

import pytensor
import pytest

from tests.conftest import ROOT

SCRIPT = """
import bayeslin as bl

def fit(**options):
    return bl.bayes("mpg ~ wt", "examples/mtcars.csv", **options)

for step in (fit().to_arviz, fit().to_pymc, lambda: fit(engine="pymc")):
    try:
        step()
        print("works")
    except bl.BayeslinError as error:
        print(error)
"""
# As for a container's user, whom the system does not list.
UNLISTED = "import pwd; pwd.getpwuid = {}.__getitem__\n"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="HOME is a POSIX convention")


def outcomes(script, **variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HOME", "PYTENSOR", "XDG"))}
    command, env = [sys.executable, "-c", script], kept | variables
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    home = str(tmp_path / "file" / "home")  # not even root can make this
    arviz, *pymc = outcomes(SCRIPT, HOME=home)
    assert arviz == "works"
    assert ["PYTENSOR_FLAGS to base_compiledir=FOLDER" in words for words in pymc] == [True] * 2
    remedy = f"base_compiledir={pytensor.config.base_compiledir}"  # whose cache saves time
    assert outcomes(SCRIPT, HOME=home, PYTENSOR_FLAGS=remedy) == ["works"] * 3


def test_no_home_at_all():
    assert ["variable HOME" in words for words in outcomes(UNLISTED + SCRIPT)] == [True] * 3
