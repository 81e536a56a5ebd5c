"""A fit that the package has never seen supplies its mathematics, and inherits all the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin.analysis.regression import Regression
from bayeslin.design.binding import bind
from bayeslin.least_squares.solving import solve
from bayeslin.moments.basis import Basis
from bayeslin.moments.inference import Estimates, Inference, Prediction
from bayeslin.reporting.description import Description
from bayeslin.results.base import Result


@dataclass(frozen=True, eq=False)
class KnownNoise(Inference):
    """Least squares when σ is known, so that intervals are normal."""

    basis: Basis
    sigma: float

    @property
    def coef(self):
        return self.basis.coef

    @cached_property
    def cov(self):
        return self.sigma**2 * self.basis.coef_map @ self.basis.coef_map.T

    @property
    def fvu(self):
        return self.basis.rss / self.basis.tss

    def estimate(self, functions, level):
        variance = self.sigma**2 * functions.squared_length
        return Estimates.symmetric(functions.value, variance, stats.norm.ppf((1 + level) / 2))

    def predict(self, functions, noise, level):
        spread = stats.norm.ppf((1 + level) / 2) * self.sigma / np.sqrt(noise.weights)
        return Prediction.around(self.estimate(functions, level), spread)


class KnownNoiseDescription(Description):
    label = "Calibrated fit"

    def method(self):
        return f"a known σ of {self.inference.sigma}"


class KnownNoiseFit(Result):
    _DESCRIPTION = KnownNoiseDescription


def test_it_gets_predictions_tables_and_reports(mtcars, tmp_path):
    solution = solve(bind("mpg ~ wt * hp", mtcars, {}).rows())
    fit = KnownNoiseFit(Regression(solution, KnownNoise(solution.basis, 3.0)))
    plain = bl.ols("mpg ~ wt * hp", mtcars)
    assert_allclose(fit.table().se, plain.se * 3 / plain.sigma)
    assert_allclose(fit.slope("wt").se, plain.slope("wt").se * 3 / plain.sigma)
    predicted, leverage = fit.predict(), plain.influence().leverage
    assert_allclose(predicted.upper - plain.fitted, 1.959964 * 3 * np.sqrt(1 + leverage), rtol=1e-6)
    assert "a known σ of 3.0 for new" in str(bl.table({"new": fit, "old": plain})).replace(
        "\n", " "
    )
    bl.report(fit, tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text()
    assert "Calibrated fit was used with a known" in text and "Linearity" in text
