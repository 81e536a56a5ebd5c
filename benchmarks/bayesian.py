"""Posteriors beside Bambi with nutpie: 4 chains of 1,000 draws, with disk caches warm."""

import itertools
import statistics

import arviz as az
import bambi

import bayeslin as bl
from benchmarks.harness import Case, formula, frame, size


def _least_ess(traces):
    """The least bulk ESS of any parameter, as a median over the runs."""
    return statistics.median(min(float(v.min()) for v in az.ess(t).values()) for t in traces)


def in_process():
    seeds = itertools.count(1)
    for n, p, exact_target, pymc_target in [(400, 3, 100, 3), (10**5, 20, 3000, 100)]:
        tables = itertools.cycle([frame(n, p, seed) for seed in range(3)])
        text = formula(p)
        runs = {"ours": [], "theirs": []}

        def exact(text=text, tables=tables):
            posterior = bl.bayes(text, next(tables), seed=next(seeds))
            return posterior.table(), posterior.draws

        def pymc(text=text, tables=tables, runs=runs):
            runs["ours"].append(bl.bayes(text, next(tables), engine="pymc", seed=next(seeds)))
            return runs["ours"][-1].table()

        def peer(text=text, tables=tables, runs=runs):
            options = {"draws": 1000, "chains": 4, "progressbar": False, "random_seed": next(seeds)}
            runs["theirs"].append(
                bambi.Model(text, next(tables)).fit(inference_method="nutpie", **options)
            )

        def efficiency(_, runs=runs):
            ours = _least_ess(p.to_arviz() for p in runs["ours"])
            theirs = _least_ess(runs["theirs"])
            return f"least bulk ESS {ours:,.0f}, and Bambi's {theirs:,.0f}"

        peers = {"Bambi": peer}
        yield Case(f"exact, with table and draws, {size(n, p)}", exact, peers, exact_target)
        yield Case(f"PyMC, on new data, {size(n, p)}", pymc, peers, pymc_target, efficiency)
    for n in (60, 5000):
        data = frame(n, 100).eval("y = 3 * x1 - 2 * x2 + x3 + x100")
        yield Case(
            f"horseshoe, {size(n, 100)}",
            lambda data=data: bl.bayes(formula(99), data, priors=bl.Horseshoe()),
        )
    data = frame(400, 3)
    for name, options in {
        "Student-t noise": {"noise": "student"},
        "Laplace priors": {"priors": bl.Laplace(0, 1)},
    }.items():
        theirs = (
            {"family": "t"}
            if "noise" in options
            else {"priors": {"common": bambi.Prior("Laplace", mu=0, b=1)}}
        )

        def peer(theirs=theirs):
            bambi.Model(formula(3), data, **theirs).fit(
                inference_method="nutpie", chains=4, progressbar=False
            )

        yield Case(
            f"{name}, 400×3",
            lambda options=options: bl.bayes(formula(3), data, **options),
            {"Bambi": peer},
            1,
        )
