"""R-style formulas.

formulaic expands the terms and decides how to code each factor. It sees only placeholder names: every variable and
call is lifted out first and goes through our own parser, so nothing in a formula is run.
"""

from squarely.models.formula.building import formula_model
from squarely.models.formula.nonlinear import is_nonlinear

__all__ = ["formula_model", "is_nonlinear"]
