"""Small pieces that every plot uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from satheory.display.result import cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def literal(text: Any) -> str:
    """Return a user's text so that matplotlib shows it instead of typesetting it."""
    return cell(text).replace("$", r"\$")
