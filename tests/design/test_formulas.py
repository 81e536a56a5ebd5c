import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.design.binding import bind
from bayeslin.design.formula import summaries

random = np.random.default_rng(0)
DATA = pd.DataFrame(random.uniform(1, 3, (300, 3)), columns=["y", "x", "z"]).assign(
    g=random.choice(list("abcd"), 300),
    h=random.choice(["u", "v"], 300),
    k=random.integers(1, 6, 300),
    many=random.choice([f"m{i}" for i in range(14)], 300),
    flag=random.random(300) > 0.5,
)


def design_matrix(terms, data=DATA):
    rows = bind(f"y ~ {terms}", data, {}).rows()
    values = rows.collect(lambda block: block.x.to_array(), None)[rows.design.coefficient_columns]
    return pd.DataFrame(values.T, columns=rows.design.names)


def assert_as_patsy(terms):
    ours, theirs = design_matrix(terms), patsy.dmatrix(terms, DATA, return_type="dataframe")
    assert sorted(ours) == sorted(theirs)
    assert_allclose(ours[theirs.columns], theirs, atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        *("x * g + z + h", "0 + g:h", "g:h", "x:g", "x + g + h - 1", "g / x", "(g + h) / x", "1"),
        *("(x + z + h)**2", "g * h * x - g:h:x", "flag + flag:x", "C(k)", "many * h + x:many"),
        *("C(g, Treatment('b'))", "C(many, Treatment(reference='m3')):x + x", "0 + many:g"),
        *("C(g, Sum) + C(k, Helmert)", "C(g, Diff)", "C(k, Poly)", "C(g, Sum('b')) * x"),
        *("C(h, levels=['v', 'u'])", "C(many, Sum)", "I(x > 2) + I((x > 2) & (z < 2))"),
        *("I(g == 'a')", "np.log(x) + np.sqrt(z) + I(x ** 2 / z)", "center(x) * standardize(z)"),
        *("bs(x, df=6) * h", "bs(x, knots=[1.5, 2], degree=2)", "0 + cr(x, df=5)"),
        *("cr(x, df=4, constraints='center')", "np.where(x > 2, x, 0) + np.maximum(z, 2)"),
    ],
)
def test_columns_and_labels_are_those_of_statsmodels(terms):
    assert_as_patsy(terms)


@given(
    st.lists(st.sets(st.sampled_from(["g", "h", "flag", "x"]), min_size=1), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_terms_span_what_they_should_with_no_column_to_spare(terms, intercept):
    text = " + ".join([str(int(intercept)), *(":".join(sorted(term)) for term in terms)])
    ours, theirs = design_matrix(text).to_numpy(), np.asarray(patsy.dmatrix(text, DATA))
    assert ours.shape == theirs.shape
    assert np.linalg.matrix_rank(np.hstack([ours, theirs])) == ours.shape[1]


def test_poly_is_orthonormal_and_scale_uses_n_minus_one():
    columns = design_matrix("0 + poly(x, 6)").to_numpy()
    q = np.linalg.qr((DATA.x.to_numpy()[:, None] - 2) ** np.arange(7))
    assert_allclose(columns, (q.Q * np.sign(q.R.diagonal()))[:, 1:], atol=1e-12)
    assert_allclose(
        design_matrix("0 + scale(x)").iloc[:, 0], (DATA.x - DATA.x.mean()) / DATA.x.std()
    )


def test_a_natural_spline_beside_the_intercept_is_straight_beyond_its_knots():
    fit = bl.ols("y ~ cr(x, df=4)", DATA)
    assert not fit.notes and fit.r2 == pytest.approx(bl.ols("y ~ 0 + cr(x, df=4)", DATA).r2)
    assert np.diff(fit.predict({"x": [4, 5, 6]}).value, 2) == pytest.approx(0, abs=1e-12)


def test_a_full_tally_is_the_same_however_the_rows_are_split(monkeypatch):
    monkeypatch.setattr(summaries, "DISTINCT_VALUES", 200)
    x = np.random.default_rng(1).normal(size=3000)
    tallies = [
        [summaries.Tally.of(part, np.ones(len(part))) for part in np.split(x, k)] for k in (3, 20)
    ]
    few, many = (sum(parts[1:], parts[0]).quantiles(np.array([0.3, 0.9])) for parts in tallies)
    assert (few == many).all()
    assert_allclose(few, np.quantile(x, [0.3, 0.9]), rtol=0.13)


def test_dot_offset_and_caret(eight):
    assert list(bl.ols("scale(y) ~ . - g", eight, weights="w").coef.index) == [
        "Intercept",
        "x",
        "z",
    ]
    fit = bl.ols("y ~ x + offset(2 * z)", eight)
    assert_allclose(fit.coef, bl.ols("I(y - 2 * z) ~ x", eight).coef)
    assert_allclose([fit.fitted + fit.residuals, fit.predict(eight).value], [eight.y, fit.fitted])
    coef = bl.ols("y ~ x + I(x^2)", eight).coef
    assert_allclose(coef, [2.464285714, 0.6904761905, 0.09523809524], rtol=1e-9)
    assert_allclose(design_matrix("0 + exp10(x) + I(2 * x^2)"), np.c_[10**DATA.x, 2 * DATA.x**2])


NAMES = [
    "a b",
    "a_b",
    "class",
    "1",
    "x`y",
    "__import__('os')",
    "Intercept",
    "weights",
    "µ²",
    "a~b",
    "C",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_column_name_works(eight, name):
    data = pd.DataFrame({"y": eight.y, name: eight.x, "other": eight.z})
    quoted = "`" + name.replace("`", "``") + "`"
    expected = bl.ols("y ~ x + z", eight).coef.to_numpy()
    for terms in (f"{quoted} + other", "."):
        fit = bl.ols(f"y ~ {terms}", data)
        assert fit.coef.index[1] == ("`Intercept`" if name == "Intercept" else name)
        assert_allclose(fit.coef, expected)
    centred = bl.ols(f"y ~ center({quoted}) + other", data)
    assert_allclose(centred.predict(data[:2]).value, fit.fitted[:2])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x*x", r"I\(x\*\*2\)"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ 2*x", r"I\(\)"),
        ("y + z ~ x", "one column"),
        ("y ~ x + y", "both sides"),
        ("y ~ I(x - np.mean(x))", r"center\(x\)"),
        ("y ~ I(x - x.mean())", r"center\(x\)"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ . - typo", "no column 'typo'"),
        ("y ~ eight", "no column 'eight'"),
        ("y ~ log(x, z)", "exactly 1"),
        ("y ~ lg(x)", "Did you mean 'log"),
        ("y ~ log(g)", "g holds labels"),
        ("g ~ x", "g holds labels"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y ~ I(x > 1 & z > 1)", "brackets"),
        ("y ~ C(g, Treatment('e'))", "no level 'e'"),
        ("y ~ C(g, levels=['a'])", "leaves out 'b', 'c' and 'd'"),
        ("y ~ I(x > 0)", "only one level"),
        ("y ~ poly(w, 5)", "needs 6 distinct values"),
        ("y ~ poly(x, degre=2)", "Options: degree, raw"),
        ("y ~ x:offset(z)", "stand alone"),
        ("y ~ x + (1 | g)", "Use bl.mixed"),
        ("y ~ 0", "no terms"),
        ("y ~", "ends where a term"),
        ("y = x", "no '~'"),
        ("~ x", "no response"),
        ("y ~ (x", "never closed"),
        ("y ~ `x", "never closed"),
        ("y ~ x z", "backticks"),
    ],
)
def test_a_formula_means_what_it_appears_to_or_raises(eight, formula, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.ols(formula, eight)


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "__import__('os').mkdir('{}')",
        "np.save('{}', x)",
        "x.tofile('{}')",
        "eval('{}')",
    ],
)
@pytest.mark.parametrize("place", ["y ~ {}", "scale({}) ~ x", "y ~ C(g, {})", "y ~ bs(x, df={})"])
def test_a_formula_runs_no_code(eight, tmp_path, code, place):
    with pytest.raises(bl.BayeslinError):
        bl.ols(place.format(code.format(tmp_path / "made")), eight)
    assert not list(tmp_path.iterdir())


@given(
    st.lists(
        st.sampled_from([*"xzg()+-*/:^~.,`'01[]=<&| ", "I(", "C(", "log(", "poly(", "bs("]),
        max_size=9,
    )
)
def test_any_text_is_a_fit_or_a_clear_error(parts):
    try:
        assert bl.ols("y ~ " + "".join(parts), DATA[["y", "x", "z", "g"]]).n == 300
    except bl.BayeslinError as error:
        assert str(error).endswith((".", "?"))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("id", "id: as a factor it has 200,000 levels, and the limit is 10,000"),
        ("C(a):C(b)", r"columns, [\d,]+ of them from C\(a\):C\(b\)"),
        ("poly(a, 1000000)", "from 1 to 30"),
        ("bs(a, df=99999999)", "df must be"),
        ("(" * 99 + "a" + ")" * 99, "nested more than 30"),
        ("a + " * 50_000 + "a", "limit is 100,000"),
        ("I(" + "a + " * 999 + "a)", "limit is 300"),
        ("*".join(f"I(a + {i})" for i in range(40)), "limit is 8"),
        ("I(a * 9**9**9)", "infinite"),
    ],
    ids=lambda text: text[:12],
)
def test_limits_name_their_cause(terms, message):
    rows = np.arange(200_000)
    data = {"y": rows * 1.0, "a": rows % 701, "b": rows % 503}
    with pytest.raises(bl.BayeslinError, match=message):
        bl.ols(f"y ~ {terms}", data | ({"id": [f"id{i}" for i in rows]} if terms == "id" else {}))


@pytest.mark.parametrize(
    "term",
    [
        "where(x > 2, log(x - 2) > -1, 0)",
        "I((x > 2) & (log(x - 2) > -1))",
        "I(~((x <= 2) | (log(x - 2) <= -1)))",
    ],
)
def test_a_guarded_condition_may_be_undefined_elsewhere(term):
    assert_allclose(design_matrix(term).iloc[:, 1], DATA.x > 2 + np.exp(-1))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("where(log(x - 2) > -1, 1, 0)", "undefined"),
        ("I((log(x - 2) > -1) & (z > 0))", "undefined"),
        ("I(x * center(1))", "needs a column"),
        ("scale(x * 1e200)", "too large"),
        ("bs(x, knots=[2], upper_bound=1e999)", "finite"),
        ("bs(x, df=5, lower_bound=8, upper_bound=9)", "no value"),
        ("cr(k, df=6)", "distinct values"),
    ],
)
def test_terms_with_no_meaning_are_refused(term, message):
    with pytest.raises(bl.BayeslinError, match=message):
        design_matrix(term)


def test_dates_in_conditions():
    data = DATA.assign(t=pd.date_range("2024-01-01", periods=300, freq="h"))
    for moment in ("2024-01-02", "2024-01-02 00:00", "2024-01-02T01:00+01:00"):
        assert design_matrix(f"I(t < '{moment}')", data).iloc[:, 1].sum() == 24
    with pytest.raises(bl.BayeslinError, match="not a date"):
        design_matrix("I(t < '')", data)


def test_new_rows_may_store_a_level_as_a_number():
    fit = bl.ols("y ~ flag + code", DATA.assign(code=DATA.g.replace("a", "2")))
    as_fitted = fit.predict({"flag": [True], "code": ["2"]})
    assert fit.predict({"flag": [1], "code": [2.0]}).equals(as_fitted)
    with pytest.raises(bl.BayeslinError, match="never saw"):
        fit.predict({"flag": [2], "code": ["2"]})
