"""From an interval for an exponent to a verdict on its claimed value."""

from dataclasses import dataclass

import numpy as np

from satheory.checks.verdict import Evidence, Verdict

# Two corrections of opposite sign can hold the slope steady a little way off its limit. So a
# claim within this share of the resolution agrees with an interval, if the slope is steady
# without being exactly constant.
_AGREEMENT, _LEAST_AGREEMENT = 0.2, 0.02
_DISAGREEMENT = 0.28  # of the resolution: a refuted claim lies at least this far outside


@dataclass(frozen=True)
class Decision:
    """The fields of a check that say how it ended."""

    verdict: Verdict
    partial: bool = False
    tightness: str = ""
    reason: str = ""
    more_samples: float | None = None
    smaller_stepsizes: bool = False


@dataclass(frozen=True)
class Exponent:
    """A fitted order or decay rate, and what limits its accuracy."""

    value: float
    low: float
    high: float
    noise: float
    """The part of the interval's half-width that more samples would remove."""
    extrapolated: float
    """How far the value lies from the slope at the ladder's end."""
    settled: bool = True
    """False if the ladder's bend is large, or grows towards its end."""
    straight: bool = False
    """True for exact values without any bend."""


def undecided(reason: str, *, more_samples: float | None = None, deeper: bool = False) -> Decision:
    """Return an inconclusive decision, and what would change it."""
    return Decision(
        Verdict.INCONCLUSIVE, reason=reason, more_samples=more_samples, smaller_stepsizes=deeper
    )


def samples_to_shrink(noise: float, room: float) -> float:
    """The factor on the samples that fits ``noise`` into ``room``, with a margin for chance."""
    return float(np.clip((1.5 * noise / room) ** 2, 2, 1e12))


def decide_exponent(
    fit: Exponent, claimed: float, resolution: float, *, sharp: bool, evidence: Evidence
) -> Decision:
    """Judge "at least ``claimed``", or with ``sharp`` "exactly", against ``resolution`` less."""
    if not fit.settled:
        return undecided("the slope is still changing at the end of the ladder", deeper=True)
    near = 0 if fit.straight else _AGREEMENT * resolution - fit.extrapolated
    near = max(near, _LEAST_AGREEMENT * resolution)
    far = _DISAGREEMENT * resolution + fit.extrapolated
    slower, faster = fit.high + far < claimed, fit.low - far > claimed
    if slower and evidence == Evidence.UPPER_BOUND:
        return undecided("the upper bound falls too slowly, which refutes nothing", deeper=True)
    if sharp and faster and evidence == Evidence.LOWER_BOUND:
        return undecided("the lower bound falls faster, which refutes nothing")
    if slower or (sharp and faster):
        return Decision(Verdict.REFUTED, tightness="" if slower else "loose")

    reaches = fit.high + near >= claimed and fit.low > claimed - resolution
    stays = fit.low - near <= claimed and fit.high < claimed + resolution
    if reaches and (stays or not sharp):
        tightness = ""
        if stays:
            tightness = "tight for the bound" if evidence == Evidence.UPPER_BOUND else "tight"
        elif fit.low > claimed + resolution / 2 and evidence != Evidence.LOWER_BOUND:
            tightness = "loose"
        partial = evidence == Evidence.LOWER_BOUND or (sharp and evidence == Evidence.UPPER_BOUND)
        return Decision(Verdict.SUPPORTED, partial=partial, tightness=tightness)

    bend = (fit.high - fit.low) / 2 - fit.noise
    overlap = max(claimed - fit.low, fit.high - claimed if sharp else 0) - resolution
    if fit.noise > max(bend, resolution / 4) or 0 <= overlap < fit.noise / 2:
        return undecided(
            f"noise leaves the rate uncertain by ±{fit.noise:.2g}",
            more_samples=samples_to_shrink(fit.noise, min(0.75 * resolution, fit.noise)),
        )
    return undecided("the ladder bends too much to tell the claim from its neighbours", deeper=True)
