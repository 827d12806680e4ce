"""Repeat a claim's body on one model, spending more each time, until it is decided."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from numpy.linalg import LinAlgError

from satheory.checks.check import Check
from satheory.checks.comparison import check_fact
from satheory.checks.verdict import Verdict, overall
from satheory.claims.endings import NotApplicable, OverBudget, Undecided
from satheory.claims.lab import DEEPENING, Lab
from satheory.core.errors import DivergenceError, OutOfReachError, OutsideTheoryError

MOST_ATTEMPTS = 4
"""Whatever the budget: the thresholds of the checks allow for this many looks."""

_LEAST_EFFORT = 1 / 16


@dataclass
class Outcome:
    """What the attempts on one model have found so far."""

    checks: dict[tuple[str, int], Check] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    ending: Verdict | None = None
    reason: str = ""
    spent: float = 0.0
    needed: float | None = None

    @property
    def verdict(self) -> Verdict:
        """The verdict of the checks together with the way in which the body ended."""
        verdicts = [check.verdict for check in self.checks.values()]
        return overall([*verdicts, self.ending] if self.ending else verdicts)


def decide(
    body: Callable[[Lab], Iterable[Check] | Check], new_lab: Callable[..., Lab], budget: float
) -> Outcome:
    """Run ``body`` on fresh data until no check is open, or the budget or the attempts end."""
    outcome = Outcome()
    effort, depth = min(1.0, budget), 0
    suspects: set[tuple[str, int]] = set()
    if effort < _LEAST_EFFORT:
        return Outcome(ending=Verdict.INCONCLUSIVE, reason="the budget is too small", needed=1)
    for attempt in range(MOST_ATTEMPTS):
        lab = new_lab(attempt=attempt, effort=effort, depth=depth, allowance=budget - outcome.spent)
        found = _attempt(body, lab, outcome)
        outcome.spent += lab.cost
        for key, check in found.items():
            if key in outcome.checks and outcome.checks[key].verdict == Verdict.SUPPORTED:
                continue
            if check.verdict == Verdict.REFUTED and key not in suspects and lab.varies(check):
                suspects.add(key)
                check = _unconfirmed(check)
            outcome.checks[key] = check
        if outcome.ending or outcome.verdict != Verdict.INCONCLUSIVE:
            break

        undecided = [c for c in outcome.checks.values() if c.verdict == Verdict.INCONCLUSIVE]
        more = max(check.more_samples or 0 for check in undecided)
        deeper = lab.chose_stepsizes and any(check.smaller_stepsizes for check in undecided)
        if not deeper and not (more and lab.drew_samples):
            break
        more = max(more, 1) if lab.drew_samples else 1
        same_effort_cost = lab.cost * (DEEPENING if deeper and lab.drew_samples else 1)
        outcome.needed = outcome.spent + more * same_effort_cost
        affordable = (budget - outcome.spent) / same_effort_cost if same_effort_cost else math.inf
        if affordable < min(more, 1.5):
            break
        # The need is itself an estimate, so a large one is approached in two attempts.
        effort, depth = effort * min(more, 16, 0.999 * affordable), depth + deeper
    if outcome.verdict != Verdict.INCONCLUSIVE:
        outcome.needed = None
    return outcome


def _attempt(
    body: Callable[[Lab], Iterable[Check] | Check], lab: Lab, outcome: Outcome
) -> dict[tuple[str, int], Check]:
    """Run the body once, and record in ``outcome`` how it ended."""
    found: dict[tuple[str, int], Check] = {}
    seen: Counter[str] = Counter()
    outcome.needed = None
    try:
        returned = body(lab)
        for check in [returned] if isinstance(returned, Check) else returned or ():
            if not isinstance(check, Check):
                raise TypeError(f"a claim yields checks, not {type(check).__name__}")
            seen[check.name] += 1
            found[check.name, seen[check.name]] = check
        if not found:
            raise TypeError("the claim yielded no check")
        # An open check that this attempt no longer makes has been replaced by others.
        outcome.checks = {k: c for k, c in outcome.checks.items() if not c.reason or k in found}
    except (NotApplicable, OutsideTheoryError) as error:
        # Checks that came before must not speak for a claim whose rest did not run.
        outcome.checks.clear()
        found.clear()
        outcome.ending, outcome.reason = Verdict.NOT_APPLICABLE, str(error)
    except (Undecided, OutOfReachError, LinAlgError) as error:
        outcome.ending, outcome.reason = Verdict.INCONCLUSIVE, str(error)
    except DivergenceError as error:
        if not lab.chose_stepsizes:
            raise
        found["steady state", 1] = _diverged(error)
    except OverBudget as error:
        outcome.ending, outcome.reason = Verdict.INCONCLUSIVE, "the budget ended"
        outcome.needed = outcome.spent + error.cost
    outcome.notes = tuple(lab.notes) or outcome.notes
    return found


def _unconfirmed(check: Check) -> Check:
    """A refutation must repeat on fresh data, and for a ladder at smaller stepsizes."""
    return replace(
        check,
        verdict=Verdict.INCONCLUSIVE,
        reason="it failed once, and has not been repeated",
        more_samples=1,
        smaller_stepsizes=check.kind in ("rate", "limit", "decay"),
    )


def _diverged(error: DivergenceError) -> Check:
    """Where no stability limit can be computed, the first ladder may lie above it."""
    check = check_fact(False, prediction="exists", measurement="diverged", name="steady state")
    return replace(check, verdict=Verdict.INCONCLUSIVE, reason=str(error), smaller_stepsizes=True)
