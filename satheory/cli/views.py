"""The short forms in which the command line shows many claims."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from satheory.display.columns import aligned, wrapped
from satheory.display.result import cell
from satheory.report.tables import evidence_of

if TYPE_CHECKING:
    from satheory.claims.registry import ClaimInfo
    from satheory.claims.verification import Verification

_VERDICT_WIDTH = len("not applicable")


def terminal_width() -> int:
    """The columns of the terminal, or 100 where there is none."""
    return shutil.get_terminal_size((100, 0)).columns


def claim_list(claims: Sequence[ClaimInfo]) -> str:
    """A table of the claims, with what each runs on and the evidence that it gives."""
    rows = [("claim", "result", "instances", "evidence")]
    rows += [(c.name, c.title, ", ".join(c.instances) or "–", c.evidence) for c in claims]
    return "\n".join(aligned([list(map(cell, row)) for row in rows], terminal_width(), header=True))


def verdict_line(result: Verification, name_width: int) -> str:
    """A claim's name and verdict, then the reason for it or the evidence behind it."""
    head = f"{cell(result.claim):{name_width}}  {result.verdict:{_VERDICT_WIDTH}}  "
    count = f"{len(result.checks)} check{'s' * (len(result.checks) != 1)}"
    detail = result.reason or f"{count}: {evidence_of(result)}"
    lines = wrapped(cell(detail), max(terminal_width() - len(head), 30))
    return head + f"\n{' ' * len(head)}".join(lines)
