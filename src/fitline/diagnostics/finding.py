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
    name: str
    status: str  # "ok", "warning" or "skipped"
    verdict: str
    evidence: str = ""
    advice: str = ""
    numbers: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()


def skipped(name: str, reason: str, **numbers: Any) -> Finding:
    return Finding(name, SKIPPED, f"Not checked: {reason}.", numbers=numbers)


def judged(name: str, faulty: bool, bad: str, good: str, evidence: str, advice: str, **numbers: Any) -> Finding:
    return Finding(
        name, WARNING if faulty else OK, bad if faulty else good, evidence, advice if faulty else "", numbers
    )


def log_advice(estimate: Estimate) -> str:
    """The start of a list of remedies, unless the response is a log already."""
    return "" if estimate.design.logarithm else "a log of the response, "


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p_value(p)}"


@dataclass(frozen=True)
class Findings:
    """Iterate over it, or look a finding up by name, such as `findings["curvature"]`."""

    findings: tuple[Finding, ...]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, name: str) -> Finding:
        return self.findings[Names((finding.name for finding in self), "finding").position(name)]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self if finding.status == WARNING]

    def to_dict(self) -> dict[str, Any]:
        numbers = {name: _plain(value) for finding in self for name, value in finding.numbers.items()}
        return numbers | {
            "findings": [{k: v for k, v in asdict(finding).items() if k != "numbers"} for finding in self]
        }

    def __repr__(self) -> str:
        blocks = []
        for finding in self:
            lines = wrapped(f"{finding.title}: {finding.verdict}", f"{finding.status:<9}", " " * 9)
            for text in filter(None, [*finding.evidence.split("\n"), finding.advice and f"Try: {finding.advice}"]):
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
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value
