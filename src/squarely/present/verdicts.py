"""Checks as text."""

import math
from collections.abc import Sequence

from squarely.inference.checks.evidence import Check
from squarely.present.command import remedy_flags
from squarely.present.text import figure, p_value, paragraph


def evidence(check: Check) -> str:
    if check.test is None:
        return ""
    return f"{check.test} {figure(check.statistic, 3)}" + (
        "" if math.isnan(check.p) else f", p {p_value(check.p, True)}"
    )


def checks_text(checks: Sequence[Check]) -> str:
    failed = [check for check in checks if check.passed is False]
    passed, open_ones = ([check.name for check in checks if check.passed is state] for state in (True, None))
    sampled = next(
        (check.message[check.message.index(" (From a") :] for check in checks if " (From a sample" in check.message), ""
    )
    if not failed:
        untold = f"; the data cannot settle {len(open_ones)}" * bool(open_ones)
        return f"Checks: {'all ' * (not open_ones)}{len(passed)} passed{untold}.{sampled}"
    lines = [
        f"Checks: {len(failed)} of {len(checks)} failed."
        + " The first is the likeliest cause of the rest." * (len(failed) > 1)
    ]
    for k, check in enumerate(failed):
        lines.append(paragraph(f"{check.name}: {check.message}" + f" [{evidence(check)}]" * bool(check.test), "! "))
        if check.remedy and all(check.remedy != earlier.remedy for earlier in failed[:k]):
            lines.append(f"  Remedy: {remedy_flags(check.remedy)}")
    return "\n".join(lines)
