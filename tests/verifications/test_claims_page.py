"""docs/claims.md lists what the registry holds, and every numbered result of the main texts."""

from pathlib import Path

import pytest

from satheory.claims.registry import find_claims

ROOT = Path(__file__).resolve().parents[2]
NUMBERED = {
    "Steady state": {
        "Assumption": range(1, 7),
        "Theorem": (1, 2),
        "Proposition": range(1, 6),
        "Corollary": range(1, 6),
        "Lemma": (1,),
        "Figure": (1, 5, 6),
    },
    "Two timescales": {
        "Assumption": range(1, 6),
        "Definition": (1,),
        "Lemma": (3.1,),
        "Theorem": (3.2, 3.3, 3.5),
        "Corollary": (3.4, 3.6),
        "Remark": (1, 2),
        "Figure": range(1, 5),
    },
}


def rows():
    """Yield the heading above each row of the page's first table, and then its cells."""
    page = (ROOT / "docs" / "claims.md").read_text(encoding="utf-8")
    table, heading = page[page.index("| **") :].split("\n\n")[0], None
    for line in table.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if cells[0].startswith("**"):
            heading = cells[0].strip("*")
        else:
            yield heading, *cells


def test_the_table_agrees_with_the_scripts():
    listed = [row[3:] for row in rows() if not row[3].startswith("none: ")]
    registered = [
        (
            f"[`{claim.name}`](../verifications/{claim.path.parent.name}/{claim.path.name})",
            ", ".join(claim.instances) or "its own",
            claim.evidence,
        )
        for claim in find_claims()
    ]
    assert sorted(set(listed) - set(registered)) == sorted(set(registered) - set(listed))
    assert len(listed) == len(registered)


@pytest.mark.parametrize("paper", NUMBERED)
def test_every_numbered_result_has_a_row(paper):
    wanted = {f"{kind} {number}" for kind, numbers in NUMBERED[paper].items() for number in numbers}
    assert not wanted - {row[1] for row in rows() if row[0] == paper}
