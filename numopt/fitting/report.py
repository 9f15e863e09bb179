"""The report of an estimate, as text and as a table for a notebook."""

import math
from typing import NamedTuple

import numpy as np

from numopt.backend import Array
from numopt.box import Box
from numopt.problems.layout import Layout, listed
from numopt.result import html_table

SHOWN_CORRELATION = 0.1  # The report leaves out weaker ones,
MOST_CORRELATIONS = 6  # and all but this many of the strongest.
MOST_ROWS = 36  # With more parameters than this, an array shows only its ends.


class Report(NamedTuple):
    """What is reported. The arrays are on the host."""

    layout: Layout
    x: Array
    errors: Array
    correlation: Array
    box: Box
    summary: str

    def text(self, full: bool) -> str:
        rows, remarks = self._contents(full)
        width = max(len(name) for name, value, *_ in rows if value)
        lines = [
            f"{name:<{width}} = {value}" + f" ± {error}" * bool(error) + f" ({note})" * bool(note)
            if value
            else name
            for name, value, error, note in rows
        ]
        return "\n".join([*lines, *remarks])

    def html(self) -> str:
        rows, remarks = self._contents(full=False)
        header = "parameter", "value", "standard error", ""
        return html_table(rows, header) + html_table([remark] for remark in remarks)

    def _contents(self, full: bool) -> tuple[list[tuple[str, str, str, str]], list[str]]:
        n, names = len(self.x), self.layout.names
        shown = list(range(n)) if full or n <= MOST_ROWS else self._abridged()
        rows = []
        for i, following in zip(shown, [*shown[1:], n], strict=True):
            rows.append((names[i], *self._estimate(i)))
            if following > i + 1:
                rows.append((f"… {following - i - 1} more", "", "", ""))
        remarks = self._correlations(full)
        if len(shown) < n:  # What is wrong with a parameter must not be hidden with its row.
            notes = [self._note(i) for i in range(n)]
            for kind in "not determined", "at a bound":
                chosen = [name for name, note in zip(names, notes, strict=True) if note == kind]
                remarks += [f"{kind}: {listed(chosen)}"] * bool(chosen)
            remarks.append(f"report(full=True) lists all {n} parameters")
        return rows, [*remarks, self.summary]

    def _abridged(self) -> list[int]:
        shown: list[int] = []
        for leaf in self.layout.leaves:
            places = range(leaf.place.start, leaf.place.stop)
            shown += places if len(places) <= 4 else [*places[:2], places[-1]]
        return shown if len(shown) <= MOST_ROWS else shown[: MOST_ROWS // 2]

    def _correlations(self, full: bool) -> list[str]:
        first, second = np.nonzero(np.triu(abs(self.correlation) >= SHOWN_CORRELATION, 1))
        values, names = self.correlation[first, second], self.layout.names
        order = np.argsort(-abs(values), kind="stable")[: None if full else MOST_CORRELATIONS]
        return [
            f"correlation of {names[first[k]]} and {names[second[k]]}: {values[k]:+.3f}"
            for k in order
        ]

    def _note(self, i: int) -> str:
        lower, upper = self.box.lower[i], self.box.upper[i]
        if lower == upper:
            return "fixed"
        if self.x[i] in (lower, upper):
            return "at a bound"
        return "" if self.errors[i] < math.inf else "not determined"

    def _estimate(self, i: int) -> tuple[str, str, str]:
        value, error, note = float(self.x[i]), float(self.errors[i]), self._note(i)
        if not 0 < error < math.inf:
            return f"{value:.10g}", "" if note == "fixed" else f"{error:g}", note
        last = _exponent(error, 2) - 1  # The value goes down to the second digit of its error.
        return _rounded(value, last), _rounded(error, last), note


def _exponent(value: float, digits: int) -> int:
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def _rounded(value: float, last: int) -> str:
    """A number down to its digit for 10^last, as far as double precision goes."""
    first = _exponent(value, 16)
    last = max(last, first - 14)
    if 1e-4 <= abs(value) < 1e6 or (first < last and -5 <= last < 6) or not value:
        return f"{round(value, -last) + 0.0:.{min(max(-last, 0), 18)}f}"
    return f"{value:.{max(first - last, 0)}e}"
