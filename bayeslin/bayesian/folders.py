"""Checks on the folders that PyTensor and ArviZ need, which they would report by a traceback."""

from pathlib import Path
from tempfile import TemporaryFile

from bayeslin.errors import BayeslinError


def require_home() -> None:
    """Both look for their settings in the home folder on import, though it need not exist."""
    try:
        Path.home()
    except RuntimeError:
        raise BayeslinError(
            "PyMC and ArviZ need a home folder, and this user has none. Set the environment "
            "variable HOME to a folder that you can write to, and start Python again."
        ) from None


def require_compile_cache() -> None:
    require_home()
    from pytensor import config

    try:
        (folder := config.base_compiledir / "numba").mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BayeslinError(
            f"PyMC keeps compiled code in {config.base_compiledir}, and cannot write there "
            f"({error.strerror}). Set the environment variable PYTENSOR_FLAGS to "
            "base_compiledir=FOLDER, with a folder that you can write to, and start Python again."
        ) from None
