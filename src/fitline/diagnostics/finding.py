"""The answer to one question about a fit, and the set of them."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from ..display import p_value, wrapped
from ..estimate import Estimate
from ..table import Names

OK, WARNING, SKIPPED = "ok", "warning", "skipped"
# A finding needs this much evidence as well as an effect large enough to matter.
SIGNIFICANT = 0.01


@dataclass(frozen=True)
class Finding:
    """The answer to one question about a fit.

    Attributes:
        name: such as "curvature".
        status: "ok", "warning" or "skipped".
        verdict: the answer, in a sentence.
        evidence: the numbers behind it, in words.
        advice: after a warning, what to try.
        numbers: the test's statistics.
    """

    name: str
    status: str
    verdict: str
    evidence: str = ""
    advice: str = ""
    numbers: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()


def skipped(name: str, reason: str, **numbers: Any) -> Finding:
    return Finding(name, SKIPPED, f"Not checked: {reason}.", numbers=numbers)


def judged(name: str, *, warns: bool, bad: str, good: str, evidence: str, advice: str, **numbers: Any) -> Finding:
    """`bad` is the verdict if it warns, and `good` if not. `numbers` go into `to_dict()`."""
    if warns:
        return Finding(name, WARNING, verdict=bad, evidence=evidence, advice=advice, numbers=numbers)
    return Finding(name, OK, verdict=good, evidence=evidence, numbers=numbers)


def log_advice(estimate: Estimate) -> str:
    """The start of a list of remedies, unless the response is a log already."""
    return "" if estimate.design.logarithm else "a log of the response, "


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p_value(p)}"


@dataclass(frozen=True)
class Findings:
    """What `Model.check` gives. Print it, iterate over it, or look one up by name, as in `findings["curvature"]`."""

    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()  # said before them

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, name: str) -> Finding:
        return self.findings[Names((finding.name for finding in self), "finding").position(name)]

    @property
    def warnings(self) -> list[Finding]:
        """The findings whose status is "warning"."""
        return [finding for finding in self if finding.status == WARNING]

    def to_dict(self) -> dict[str, Any]:
        """Every test's statistics, and then `findings`, as plain values that are fit for strict JSON."""
        numbers: dict[str, Any] = {}
        findings = []
        for finding in self:
            fields = asdict(finding)
            numbers |= _plain(fields.pop("numbers"))
            findings.append(fields)
        return numbers | {"findings": findings}

    def __repr__(self) -> str:
        blocks = ["\n".join(wrapped(note)) for note in self.notes]
        for finding in self:
            lines = wrapped(f"{finding.title}: {finding.verdict}", f"{finding.status:<9}", " " * 9)
            details = finding.evidence.split("\n") if finding.evidence else []
            if finding.advice:
                details.append(f"Try: {finding.advice}")
            for text in details:
                lines += wrapped(text, " " * 9, " " * 9)
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
