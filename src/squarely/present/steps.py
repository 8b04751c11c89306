"""The worked solution, as a textbook sets it out."""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction

from squarely.inference.exact import Exact, exact_fit
from squarely.inference.fitted import Fitted
from squarely.models.expressions.tree import show
from squarely.present.blocks import Block, Heading, Prose, Table, Working

_HEAD, _TAIL = 8, 3  # the rows shown of a long table


def _decimal(value: Fraction, digits: int) -> Decimal:
    with localcontext(prec=digits):
        return (Decimal(value.numerator) / value.denominator).normalize()


def _written(value: Decimal) -> str:
    return (f"{value:f}" if -7 < value.adjusted() < 24 else f"{value:e}".replace("e+", "e")).replace(
        "-", "−", value < 0
    )


def _short(value: Fraction, most: int = 24) -> bool:
    return _decimal(value, most) == value


def number(value: Fraction, digits: int = 6) -> str:
    """Write a decimal in full if it ends, and otherwise to some digits past its whole part."""
    whole = max(_decimal(value, 3).adjusted(), 0)
    return _written(_decimal(value, 24 if _short(value) else digits + (whole if whole < 18 else 0)))


def result(value: Fraction, always: bool = False) -> str:
    """Write `= 275/164 ≈ 1.67683`: the decimal, after the fraction if that is short and the decimal does not end."""
    helps = 1 < value.denominator < 10**7 and abs(value.numerator) < 10**12 and (always or not _short(value))
    fraction = f"= {value} ".replace("-", "−") if helps else ""
    return f"{fraction}{'=' if _short(value) else '≈'} {number(value)}"


def _term(value: Fraction) -> str:
    """Write an exact operand, in brackets if it needs them."""
    text = str(value).replace("-", "−") if not _short(value) and value.denominator < 10**7 else number(value, 10)
    return f"({text})" if value < 0 or "/" in text else text


def _root(value: Fraction) -> Fraction:
    with localcontext(prec=30):
        return Fraction(_decimal(value, 30).sqrt())


def _grid(header: list[str], n: int, row: Callable[[int], Sequence[Fraction]], sums: Sequence[Fraction]) -> Table:
    def cells(values: Sequence[Fraction]) -> list[str]:
        return [
            _written(_decimal(v, 24)) if _short(v, 19 if v.denominator == 1 else 9) else number(v, 5) for v in values
        ]

    shown = list(range(n)) if n <= _HEAD + _TAIL + 4 else [*range(_HEAD), None, *range(n - _TAIL, n)]
    rows = [["⋮"] * (len(header) + 1) if i is None else [str(i + 1), *cells(row(i))] for i in shown]
    return Table(["i", *header], [*rows, ["sum", *cells(sums)]], left=(), is_sums=True)


def _from_deviations(exact: Exact) -> list[Block]:
    (n, sum_x), sum_y, (c, m) = exact.matrix[0], exact.right[0], exact.coefficients
    x_mean, y_mean, sxx, sxy, _ = exact.line_sums()

    def deviations(i: int) -> list[Fraction]:
        x, y = exact.columns[1](i), exact.y(i)
        return [x, y, x - x_mean, y - y_mean, (x - x_mean) * (y - y_mean), (x - x_mean) ** 2]

    means = [f"x̄ = Σx/n = {_term(sum_x)} / {n} {result(x_mean)}", f"ȳ = Σy/n = {_term(sum_y)} / {n} {result(y_mean)}"]
    header = ["x", "y", "x − x̄", "y − ȳ", "(x − x̄)(y − ȳ)", "(x − x̄)²"]
    line = [
        f"m = Sxy/Sxx = {_term(sxy)} / {_term(sxx)} {result(m, True)}",
        f"c = ȳ − m·x̄ = {_term(y_mean)} − {_term(m)}·{_term(x_mean)} {result(c, True)}",
        f"ŷ = {number(m)}x {'−' if c < 0 else '+'} {number(abs(c))}",
    ]
    return [
        Heading("1. From the deviations"),
        Working(means),
        _grid(header, int(n), deviations, [sum_x, sum_y, Fraction(0), Fraction(0), sxy, sxx]),
        Prose(
            "The last two sums are Sxy and Sxx. We take x − x̄ and y − ȳ; "
            "some books take x̄ − x and ȳ − y, and both sums are the same either way."
        ),
        Working(line),
    ]


def _from_raw_sums(exact: Exact) -> list[Block]:
    ((n, sum_x), (_, sum_xx)), (sum_y, sum_xy), (c, m) = exact.matrix, exact.right, exact.coefficients
    _, _, sxx, sxy, _ = exact.line_sums()
    sums = f"n = {n},  Σx = {number(sum_x)},  Σy = {number(sum_y)},  Σxy = {number(sum_xy)},  Σx² = {number(sum_xx)}"
    solving = [
        f"{n}c + {_term(sum_x)}m = {number(sum_y)}",
        f"{_term(sum_x)}c + {_term(sum_xx)}m = {number(sum_xy)}",
        f"m = (n·Σxy − Σx·Σy)/(n·Σx² − (Σx)²) = {_term(n * sxy)} / {_term(n * sxx)} "
        f"{'=' if _short(m) else '≈'} {number(m)}",
        f"c = (Σy − m·Σx)/n {result(c)}",
    ]
    equations = Prose("The normal equations are n·c + Σx·m = Σy and Σx·c + Σx²·m = Σxy:")
    return [Heading("2. From the raw sums"), Working([sums]), equations, Working(solving)]


def _link_to_correlation(exact: Exact) -> list[Block]:
    x_mean, y_mean, sxx, sxy, syy = exact.line_sums()
    link: Block = Prose("y is constant, so the correlation is undefined.")
    if syy:
        df = exact.matrix[0][0] - 1
        r, sx, sy = (_written(_decimal(v, 6)) for v in (sxy / _root(sxx * syy), _root(sxx / df), _root(syy / df)))
        lines = [
            f"Syy = Σ(y − ȳ)² {result(syy)}",
            f"r = Sxy/√(Sxx·Syy) ≈ {r}",
            f"sx = √(Sxx)/√(n − 1) ≈ {sx},  sy = √(Syy)/√(n − 1) ≈ {sy}",
            f"m = r·sy/sx ≈ {r}·{sy} / {sx} ≈ {number(exact.coefficients[1])}",
        ]
        link = Working(lines)
    centre = Prose(f"The line passes through the point of means, (x̄, ȳ) = ({number(x_mean)}, {number(y_mean)}).")
    return [Heading("3. The link to correlation"), link, centre]


def _line_residuals(exact: Exact) -> list[Block]:
    (n, sum_x), sum_y, (c, m) = exact.matrix[0], exact.right[0], exact.coefficients
    rss = exact.rss_of(exact.coefficients)

    def residuals(i: int) -> list[Fraction]:
        x, y = exact.columns[1](i), exact.y(i)
        return [x, y, c + m * x, y - c - m * x, (y - c - m * x) ** 2]

    return [
        Heading("4. The residuals"),
        _grid(["x", "y", "ŷ", "y − ŷ", "(y − ŷ)²"], int(n), residuals, [sum_x, sum_y, sum_y, Fraction(0), rss]),
        Prose(
            "We take y − ŷ; some books take ŷ − y, and the squares are the same either way. "
            "No other line makes their sum smaller:"
        ),
        Working([f"Σ(y − ŷ)² {result(rss)}"]),
    ]


def _line(exact: Exact) -> list[Block]:
    return [*_from_deviations(exact), *_from_raw_sums(exact), *_link_to_correlation(exact), *_line_residuals(exact)]


def _normal_equations(fitted: Fitted, exact: Exact) -> list[Block]:
    problem = fitted.solution.problem
    terms = problem.model.terms
    assert terms
    w = "w·" if problem.noise.rule else ""
    indices = range(1 - terms.intercept, len(exact.columns) + 1 - terms.intercept)
    meanings = ", ".join(f"x{j} is {show(node)}" for j, node in zip(indices, terms.columns))
    rule = (tree := problem.noise.rule) and (f"1/({show(tree)})²" if problem.noise.is_absolute else show(tree))
    weights = f" The weights w are {rule}." if rule else ""
    response = problem.model.response_name + (f" less {show(terms.offset)}" if terms.offset else "")
    rows = [
        " + ".join(f"{_term(entry)}·b{j}" for j, entry in zip(indices, row)) + f" = {number(value)}"
        for row, value in zip(exact.matrix, exact.right)
    ]
    return [
        Heading("1. The model"),
        Working(["ŷ = " + " + ".join(f"b{j}·x{j}" for j in indices)]),
        Prose(f"Here y is {response}, {meanings}.{weights}"),
        Heading("2. The normal equations"),
        Prose(
            f"Where Σ{w}(y − ŷ)² is least, its derivative by each b is zero. So Σ{w}x·ŷ = Σ{w}x·y for each column x:"
        ),
        Working(rows),
        Heading("3. Their solution"),
        Working(
            [
                *(f"b{j} {result(value)}" for j, value in zip(indices, exact.coefficients)),
                f"Σ{w}(y − ŷ)² {result(exact.rss_of(exact.coefficients))}",
            ]
        ),
    ]


def worked_steps(fitted: Fitted) -> list[Block]:
    exact, solution = exact_fit(fitted), fitted.solution
    problem, terms = solution.problem, solution.problem.model.terms
    assert terms
    blocks: list[Block] = []
    if terms.is_line and terms.intercept and not problem.noise.rule:
        x, y = problem.model.x if problem.model.is_line else show(terms.variables[0]), problem.model.response_name
        unit = f", in {clock.describe()}," if (clock := problem.clocks.get(str(x))) else ""
        if unit or (x, y) != ("x", "y"):
            blocks.append(Prose(f"Here x is {x}{unit} and y is {y}."))
        blocks += _line(exact)
    else:
        blocks += _normal_equations(fitted, exact)
    binary = [
        Fraction(value) for value in (solution.params * terms.factors if terms.factors else solution.params).tolist()
    ]
    # A difference is visible if it reaches the sixth digit, of the coefficient or of its share in y.
    if any(
        abs(a - b) > abs(a) / 10**6 and (a - b) ** 2 * exact.matrix[j][j] > exact.y_squares / 10**28
        for j, (a, b) in enumerate(zip(exact.coefficients, binary))
    ):
        blocks.append(
            Prose(
                "These steps use the decimals as typed. "
                "The fit uses their nearest binary values, and here that makes a "
                "visible difference: "
                f"its coefficients are {', '.join(_written(_decimal(value, 10)) for value in binary)}."
            )
        )
    return blocks
