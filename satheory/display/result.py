"""The base of every result: one summary, shown as text or HTML, and plain data."""

import dataclasses
import html
import math
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

MOST_ROWS = 24


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text or numbers under a header; long tables print their first rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""


@dataclasses.dataclass(frozen=True)
class Summary:
    """What a reader sees of a result."""

    title: str
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()


class Result:
    """Prints in a terminal and a notebook, and converts to plain data.

    Subclasses are declared with ``@dataclass(frozen=True, repr=False, eq=False)``.
    """

    def summary(self) -> Summary:
        """Return the title, facts and tables that this result prints."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the public fields as lists, numbers and strings, ready for JSON."""
        names = (field.name for field in dataclasses.fields(self))  # type: ignore[arg-type]
        return {name: plain(getattr(self, name)) for name in names if not name.startswith("_")}

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return as_html(self.summary())


def plain(value: Any) -> Any:
    """Return ``value`` as JSON's types; NaN becomes None and infinities become strings."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        ready = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if ready else plain(value.tolist())
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def cell(value: Any) -> str:
    """Return a number, vector or name as one line that cannot steer a terminal."""
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.6g}"
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return cell(value.item())
    if isinstance(value, np.ndarray | list | tuple):
        return f"({', '.join(map(cell, value))})"
    text = "–" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _shown(table: Table) -> list[list[str]]:
    return [[cell(value) for value in row] for row in (table.header, *table.rows[:MOST_ROWS])]


def _omitted(table: Table) -> list[str]:
    hidden = len(table.rows) - MOST_ROWS
    return [f"… and {hidden:,} more rows"] if hidden > 0 else []


def _aligned(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_text(summary: Summary) -> str:
    """Lay a summary out for a terminal."""
    lines = [cell(summary.title)]
    lines += _aligned([[cell(name), cell(value)] for name, value in summary.facts.items()])
    for table in summary.tables:
        lines += ["", *([cell(table.title)] if table.title else [])]
        lines += [*_aligned(_shown(table)), *(f"  {line}" for line in _omitted(table))]
    if summary.notes:
        lines += ["", *map(cell, summary.notes)]
    return "\n".join(lines)


def as_html(summary: Summary) -> str:
    """Lay a summary out for a notebook."""

    def tag(name: str, text: Any) -> str:
        return f"<{name}>{html.escape(cell(text))}</{name}>"

    facts = "".join(f"<tr>{tag('th', k)}{tag('td', v)}</tr>" for k, v in summary.facts.items())
    parts = [tag("strong", summary.title), f"<table>{facts}</table>"]
    for table in summary.tables:
        rows = "".join(
            f"<tr>{''.join(tag('td' if index else 'th', text) for text in row)}</tr>"
            for index, row in enumerate(_shown(table))
        )
        parts += [f"<table>{tag('caption', table.title)}{rows}</table>"]
        parts += [tag("p", line) for line in _omitted(table)]
    parts += [tag("p", note) for note in summary.notes]
    return f"<div>{''.join(parts)}</div>"
