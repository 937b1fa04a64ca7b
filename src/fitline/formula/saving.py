"""A design as the plain values that a saved model holds."""

from typing import Any

from .. import limits
from ..sources import Reading
from .design import Design
from .matrix import MatrixDesign
from .named import NamedDesign
from .panel import PanelDesign, design_of
from .terms import Formula


def design_to_dict(design: Design) -> dict[str, Any]:
    if isinstance(design, MatrixDesign):
        return {
            "columns": design.columns,
            "intercept": design.layout.intercept,
            "sparse": design.layout.sparse > 0,
            "names": design.given_names,
            "types": design.types,
        }
    design = design.whole if isinstance(design, PanelDesign) else design
    assert isinstance(design, NamedDesign)
    return {
        "formula": design.formula.text,
        "others": design.formula.others,
        "has_pi": design.formula.has_pi,
        "readings": {name: reading._asdict() for name, reading in design.readings.items()},
        "levels": design.levels,
        "level_weights": design.level_weights,
        "constants": design.constants,
        "indicated": design.formula.indicated if design.fills else None,
    }


def design_from_dict(fields: dict[str, Any]) -> Design:
    if "formula" not in fields:
        limits.require_whole("columns", fields["columns"], 0, limits.WIDE_COLUMNS)
        names = tuple(map(str, fields["names"])) if fields["names"] else None
        types = tuple(fields["types"]) if fields["types"] else None
        if any(each and len(each) != fields["columns"] for each in (names, types)):
            raise ValueError("its names or types do not suit its columns")
        return MatrixDesign.of(
            fields["columns"], bool(fields["intercept"]), bool(fields["sparse"]), given_names=names, types=types
        )
    readings = {}
    for name, saved in fields["readings"].items():
        order = tuple(saved["order"]) if saved["order"] else None
        readings[name] = Reading(**saved | {"order": order})
    constants = {text: [tuple(map(float, learnt)) for learnt in passes] for text, passes in fields["constants"].items()}
    formula = Formula.of(fields["formula"], tuple(fields["others"]), bool(fields["has_pi"]))
    if fields["indicated"] is not None:
        formula = formula.filling(fields["indicated"])
    weights = {text: list(map(float, each)) for text, each in fields["level_weights"].items()}
    if any(len(each) != len(fields["levels"][text]) for text, each in weights.items()):
        raise ValueError("its levels and their weights differ in number")
    return design_of(NamedDesign(formula, readings, fields["levels"], constants, level_weights=weights))
