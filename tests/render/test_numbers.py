import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslin.render.document import Numeric
from bayeslin.render.numbers import estimate, number, p_value, percent, probability, span, whole


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (number(1.2e-5), "1.2e-5"),
        (number(-0.157845), "-0.1578"),
        (number(2.00004), "2.000"),
        (number(9.99996), "10.00"),
        (number(100), "100"),
        (number(379573.89), "379574"),
        (number(155141844.0), "1.551e8"),
        (number(-0.0), "0"),
        (number(math.nan), "NaN"),
        (number(-math.inf), "-inf"),
        (estimate(1000000000004.2, 0.03), "1000000000004.20"),
        (estimate(1.23456, 0), "1.235"),
        (estimate(1.23456, math.nan), "1.235"),
        (span(2000.011, 2000.034), "[2000.011, 2000.034]"),
        (span(-math.inf, math.inf), "[-inf, inf]"),
        (p_value(0.0321), "0.032"),
        (p_value(0.0009), "<0.001"),
        (probability(1), ">0.999"),
        (probability(math.nan), "NaN"),
        (percent(0.07), "7%"),
        (percent(0.9995), "99.95%"),
        (percent(0.898171), "89.8%"),
        (percent(0.999991), ">99.9%"),
        (whole(1e6), "1,000,000"),
    ],
)
def test_formats(text, expected):
    assert text == expected
    assert isinstance(text, Numeric)


@given(st.floats(-1e300, 1e300))
def test_a_number_is_short_and_right_to_four_digits(x):
    assert len(number(x)) <= 11
    assert math.isclose(float(number(x)), x, rel_tol=5.001e-4)
