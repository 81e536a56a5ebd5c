"""From each released format to the next. These work on a file's content, and know no classes."""

import re
from typing import Any

type Content = dict[str, Any]

_TAGS_SINCE_1 = {"Coding": "levels", "OrthogonalPolynomials": "polynomials"}


def _from_1(content: Content) -> Content:
    """Format 1 is a list of records, which refer to earlier ones. The last is the result."""
    records: list[Content] = []

    def resolved(value: Any) -> Any:
        match value:
            case tuple():
                return tuple(map(resolved, value))
            case {"pairs": pairs}:
                return resolved(pairs)
            case {"record": place}:
                return records[place]
            case {"formula": text, "dot": dot}:
                return {"text": text, "dot": dot}
        return value

    for record in content["records"]:
        name, fields = record["type"], record["fields"]
        tag = _TAGS_SINCE_1.get(name) or re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
        records.append({"type": tag} | {key: resolved(value) for key, value in fields.items()})
    top, data, fits = records[-1], list[Content](), list[Content]()
    for result in (top["ols"], top["bayes"]) if top["type"] == "comparison" else (top,):
        solution, fit = result["fitted"]["solution"], result["fitted"]["inference"]
        counts = solution["basis"]["census"]
        # Each row was counted under its first cause alone, and no total was kept.
        lost = sum(n for cause, n in counts["dropped"] if cause != "a place in the test set")
        counts = counts | {"dropped": (*counts["dropped"], *[("", lost)] * bool(lost))}
        domain = result["fitted"]["known_domain"]
        data.append(solution | {"reading": solution, "counts": counts, "domain": domain})
        model = fit.get("model") and fit["model"] | {"options": fit["model"]["specification"]}
        fits.append(fit | {"data": len(fits), "covariance": fit.get("sandwich"), "model": model})
    return {"data": data, "fits": fits}


MIGRATIONS = {1: _from_1}
