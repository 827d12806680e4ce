"""The ways in which a script may end before its last check."""


class NotApplicable(Exception):
    """The model fails a hypothesis of the claim, which the message names."""


class Undecided(Exception):
    """The claim applies but cannot be measured on this model; the message says why."""


class OverBudget(Exception):
    """The next step would take the attempt's cost to ``cost`` standard runs."""

    def __init__(self, cost: float) -> None:
        super().__init__(cost)
        self.cost = cost


def require(condition: object, hypothesis: str) -> None:
    """End the claim as "not applicable" unless ``condition`` holds.

    Parameters
    ----------
    hypothesis : str
        What the claim needs, as a phrase that can follow "needs".

    Examples
    --------
    >>> require(False, "a scalar model")
    Traceback (most recent call last):
    satheory.claims.endings.NotApplicable: needs a scalar model
    """
    if not condition:
        raise NotApplicable(f"needs {hypothesis}")
