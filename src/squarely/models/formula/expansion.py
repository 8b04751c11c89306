"""Expanding crossed variables into terms, and choosing how each factor is coded."""

import math
import re
from typing import Any

from squarely.errors import DataError, require
from squarely.models.formula.factors import Factor
from squarely.models.formula.variables import Variable
from squarely.models.model import MAX_TERMS

Product = list[tuple[int, bool]]  # variables by place, each with whether it lacks its first level
Term = tuple[list[int], list[Product]]
_MOST_CROSSINGS, _MOST_POWER, _MOST_EXPANDED = 10, 20, 10**5


def _refuse_explosion(code: str, variables: int) -> None:
    """Each * doubles the terms, so count them before expanding."""
    exponent = math.prod(int(digits[:3]) for digits in re.findall(r"(?:\^|\*\*)\s*(\d+)", code))
    crossed = code.count("*") + code.count(":") if "(" in code else max(part.count("*") for part in code.split("+"))
    if crossed > _MOST_CROSSINGS or exponent > _MOST_POWER or variables**exponent > _MOST_EXPANDED:
        raise DataError(
            f"The formula crosses too many terms: the limit is {MAX_TERMS:,} terms, "
            f"from at most {_MOST_CROSSINGS} crossings."
        )


def _with_intercept_outside(code: str) -> str:
    """Repeat the last 0 or 1 at the end. R lets it settle the intercept even from inside brackets."""
    removing, is_minus, verdict = [False], False, ""  # for each open bracket, whether what it holds is subtracted
    for token in re.findall(r"(?:\^|\*\*)\s*\d+|\w+|\S", code):
        if token == "(":
            removing.append(removing[-1] != is_minus)
        elif token == ")" and len(removing) > 1:
            removing.pop()
        elif token in ("0", "1"):
            verdict = " + 1" if (token == "1") == (removing[-1] == is_minus) else " - 1"
        is_minus = token == "-"
    return re.sub(r"\(\s*(?:0|-\s*1)\s*\+", "(", code) + verdict


def structure_of(code: str, variables: list[Variable]) -> list[Term]:
    """Expand a formula. Each term is its variables, and products of them in which a factor may lack its first level."""
    _refuse_explosion(code, len(variables))
    formulaic, pandas = require("formulaic", "formula"), require("pandas", "formula")
    sample = pandas.DataFrame(
        {f"v{k}": ["a", "b"] if isinstance(v, Factor) else [0.0, 1.0] for k, v in enumerate(variables)}, index=[0, 1]
    )
    try:
        formula = formulaic.Formula(_with_intercept_outside(code))
        if len(formula) > MAX_TERMS:
            raise DataError(f"The formula has {len(formula):,} terms, and the limit is {MAX_TERMS:,}.")
        structure = formula.get_model_matrix(sample, context={}).model_spec.structure
        if any(scoped.scale != 1 for entry in structure for scoped in entry.scoped_terms):
            raise DataError("A number cannot multiply a term of a formula. Write arithmetic inside I(), as in I(2*x).")
    except (formulaic.errors.FormulaicError, RecursionError) as error:
        reason = re.sub(r"\bv\d+\b", "...", str(error).partition("\n")[0])
        raise DataError(f"The formula cannot be read: {reason} Write arithmetic inside I(), as in I(2*x).") from None

    def index(factor: Any) -> int:
        return int(factor.expr[1:])

    return [
        (
            [index(factor) for factor in entry.term.factors if factor.expr.startswith("v")],
            [[(index(part.factor), part.reduced) for part in scoped.factors] for scoped in entry.scoped_terms],
        )
        for entry in structure
    ]
