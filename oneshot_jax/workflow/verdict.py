"""A comparison's findings in a few plain sentences."""

from typing import Any

_CLOSE_MEANS = 0.25
_SMALL_NATS = 0.25
_CLOSE_SPREADS = (0.8, 1.25)


def _worst(blocks: dict[str, dict[str, float]]) -> tuple[str, float, str, float]:
    far = max(blocks, key=lambda name: blocks[name]["mean_gap"])
    off = max(blocks, key=lambda name: abs(blocks[name]["spread_ratio"] - 1))
    return far.replace("_", " "), blocks[far]["mean_gap"], off.replace("_", " "), blocks[off]["spread_ratio"]


def unconverged(side: dict[str, Any]) -> str:
    r_hat = "not finite" if side["max_r_hat"] is None else f"{side['max_r_hat']:.3f}"
    return (
        f"No verdict: {side['method']} did not converge. Its worst R-hat is {r_hat} and its least ESS "
        f"{side['min_ess']:.0f}, where under 1.01 and over 400 are needed. "
        "Try a longer --max-seconds or another --seed."
    )


def _errors(candidate: dict[str, Any], reference: dict[str, Any], key: str) -> list[str]:
    if candidate["error"] is None or reference["error"] is None:
        return []
    return [
        f"Held-out error is {candidate['error']:.1%} with {candidate[key]} and "
        f"{reference['error']:.1%} with {reference[key]}."
    ]


def on_methods(candidate: dict[str, Any], reference: dict[str, Any], agreement: dict[str, Any]) -> list[str]:
    far, gap, off, ratio = _worst(agreement["blocks"])
    close = gap < _CLOSE_MEANS and _CLOSE_SPREADS[0] < ratio < _CLOSE_SPREADS[1]
    sentences = [
        f"The posterior from {candidate['method']} {'agrees with' if close else 'differs from'} "
        f"that from {reference['method']}.",
        f"Means are furthest apart in the block '{far}', by {gap:.2f} standard deviations on average; "
        f"spreads differ most in '{off}', at {ratio:.2f} times the reference's.",
    ]
    if "assignments" in agreement:
        sentences.append(
            f"The two share {agreement['assignments']['overlap']:.0%} of their belief about assignments."
        )
    if (lead := agreement.get("log_evidence_gap")) is not None:
        sentences.append(
            f"Its estimate of the log evidence is {abs(lead):.2f} nats "
            f"{'under' if lead > 0 else 'over'} the reference's."
        )
    if (k_hat := agreement.get("psis_k_hat", 0)) > 0.7:
        fault = "its tails are too light for importance sampling"
        slight = lead is not None and abs(lead) < _SMALL_NATS
        sentences.append(
            f"{'It misses little mass, but a' if slight else 'A'} k-hat of {k_hat:.2f} says that {fault}."
        )
    return sentences + _errors(candidate, reference, "method")


def on_priors(first: dict[str, Any], second: dict[str, Any], agreement: dict[str, Any]) -> list[str]:
    far, gap, *_ = _worst(agreement["blocks"])
    sentences = [
        f"Changing the prior moves the posterior most in the {far}, on average by {gap:.2f} of the second "
        "posterior's standard deviations."
    ]
    if (lead := agreement.get("log_evidence_gap")) is not None:
        favoured = second if lead > 0 else first
        sentences.insert(0, f"The examples favour {favoured['name']} by {abs(lead):.1f} nats of log evidence.")
    return sentences + _errors(first, second, "name")
