"""Nothing is lost, nothing hangs, and what the system refuses is one message."""

import io
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayeslin as bl
from bayeslin.api import fits
from bayeslin.io import delimited, origin
from bayeslin.parallel import single_threaded_blas
from tests.cli.test_commands import AUTO, run


def shell(command, **environment):
    program = f"{sys.executable} -m bayeslin {command}"
    options = {"capture_output": True, "env": os.environ | environment, "timeout": 60}
    return subprocess.run(program, shell=True, **options)


@pytest.fixture
def folder(eight, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("g")
    eight.to_csv("g/a.csv", index=False), eight.to_csv("g/b.csv", index=False)
    os.link("g/a.csv", "link.csv")
    bl.save(bl.ols("y ~ x", eight), "m")


@pytest.mark.parametrize(
    "command",
    [
        "fit 'g/*.csv' 'y ~ x' --report g/a.csv",
        "fit g 'y ~ x' --save link.csv",
        "predict m g -o g/a.csv",
        "predict m - -o g/a.csv < g/a.csv",
        "predict m g/a.csv >> g/a.csv",
    ],
)
def test_an_input_is_never_written_over(command, folder, eight):
    result = shell(command)
    assert result.returncode == 2 and b"would replace" in result.stderr
    assert pd.read_csv("g/a.csv").equals(eight)


def test_nor_is_it_from_python(folder):
    for write in (bl.report, bl.save):
        with pytest.raises(bl.BayeslinError, match="would replace"):
            write(bl.compare("y ~ x", "g"), "g/b.csv")


def test_kept_columns_pass_as_written_and_a_late_word_repeats_no_row(folder, monkeypatch):
    monkeypatch.setattr(origin, "EAGER_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    ids = ["1.10", "1.1", "007", "-5", "NA", "", *map(str, range(300)), "A17"]
    pd.DataFrame({"id": ids, "x": "2.50"}).to_csv("new.csv", index=False)
    printed = run("predict", "m", "new.csv", "--keep", "id", "--keep", "x").stdout
    kept = pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)
    assert kept.id.tolist() == ids and set(kept.x) == {"2.50"}


def test_no_header(folder):
    pd.read_csv("g/a.csv").to_csv("bare.csv", header=False, index=False)
    assert "--no-header" in run("fit", "bare.csv", "V1 ~ V2").stderr
    assert "n = 8" in run("fit", "bare.csv", "V1 ~ V2", "--no-header").stdout


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_stream_that_lacks_greek(encoding):
    result = shell(f"fit {AUTO} 'mpg ~ weight' --check", PYTHONIOENCODING=encoding)
    assert result.returncode == 0 and b"sigma: Exponential" in result.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has a full device")
@pytest.mark.parametrize("command", ["fit g 'y ~ x'", "predict m g"])
@pytest.mark.parametrize("redirect", ["> /dev/full", ">&-"])
def test_a_full_disk_or_a_closed_stream(command, redirect, folder):
    result = shell(f"{command} {redirect}")
    assert result.returncode == 2 and result.stderr.count(b"\n") == 1


def test_forked_workers_can_fit_after_their_parent():
    script = (
        "import multiprocessing, bayeslin as bl\n"
        f"def fit(x): return bl.ols(f'mpg ~ {{x}} + C(origin)', {AUTO!r}).n\n"
        "fit('year')\n"
        "print(multiprocessing.get_context('fork').Pool(2).map(fit, ['year', 'weight']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"[392, 392]\n"


def test_overlapping_passes_leave_blas_as_it_was():
    inside, left = threading.Barrier(2), threading.Event()

    def first():
        with single_threaded_blas():
            inside.wait(), inside.wait()
        left.set()

    def second():
        inside.wait()
        with single_threaded_blas():
            inside.wait(), left.wait()

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = threadpool_info()
        for future in (pool.submit(first), pool.submit(second)):
            future.result()
        assert threadpool_info() == before


def test_limits_are_checked_before_the_work(monkeypatch):
    monkeypatch.setattr(fits, "solve", lambda *_: pytest.fail("it began to solve"))
    rows = np.arange(20_000)
    data = {"y": np.sin(rows), "id": rows % 9000, "g": rows % 2000, "firm": rows % 41}
    with pytest.raises(bl.BayeslinError, match=r"8,999 of them from C\(id\).* posterior"):
        bl.compare("y ~ C(id)", data)
    with pytest.raises(bl.BayeslinError, match="Student-t noise and noise_scale"):
        bl.bayes("y ~ C(g)", data, noise="student")
    with pytest.raises(bl.BayeslinError, match='se="CR2" needs'):
        bl.ols("y ~ C(g)", data, cluster="firm", se="CR2")
    with pytest.raises(bl.BayeslinError, match="folds=50 or fewer"):
        bl.cross_validate("y ~ C(g)", data, folds=100)
