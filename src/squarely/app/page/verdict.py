"""Whether to trust a fit, in a few words, and the one change that would mend it."""

from typing import NamedTuple

from squarely.api.answers.describing import Answers
from squarely.api.answers.of_groups import GroupAnswers
from squarely.app.page.refusals import Button, described
from squarely.app.page.wording import reworded
from squarely.app.state import State, changes_for

_HEADLINES = {
    "answer": ("bad", "Don’t trust this fit yet"),
    "standard errors": ("doubtful", "The errors are in doubt"),
    "prediction intervals": ("doubtful", "Prediction intervals are in doubt"),
    "little": ("good", "Sound, but for a slight flaw"),
}
_MOST_NAMED = 6  # groups


class Verdict(NamedTuple):
    tone: str  # "good", "doubtful", "bad" or "unsure"
    headline: str
    reasons: list[str]
    remedy: Button | None = None
    details: str = ""  # every check, as HTML


def _of_groups(answers: GroupAnswers) -> Verdict:
    table, keys = answers.groups.table(), answers.keys
    faulty = [row for row in table.iter_rows(named=True) if row["status"] != "ok"]
    reasons = [f"{', '.join(str(row[key]) for key in keys)}: {row['status']}" for row in faulty[:_MOST_NAMED]]
    unchecked = "Groups that are fitted apart get no checks of their residuals. Fit them as one to check them."
    if faulty:
        return Verdict("doubtful", f"{len(faulty):,} of {len(table):,} groups have no sound fit", [*reasons, unchecked])
    return Verdict("unsure", f"All {len(table):,} groups were fitted", [unchecked])


def verdict_of(answers: Answers | GroupAnswers, state: State) -> Verdict:
    if isinstance(answers, GroupAnswers):
        return _of_groups(answers)
    checks = answers.fit.checks()
    details = reworded(answers.asking(answers.questions._replace(check=True)).document("check").html())
    if failed := [check for check in checks if check.passed is False]:
        first = failed[0]
        tone, headline = next(words for affects, words in _HEADLINES.items() if affects in {c.affects for c in failed})
        if [check.name for check in failed] == ["correlation"]:
            tone, headline = "doubtful", "The trend could be chance"
        changes = changes_for(first.remedy, state) | ({"together": True} if "by" in first.remedy else {})
        remedy = Button("Apply the remedy", described(first.remedy), changes)
        reasons = [reworded(words) for words in (first.message, first.advice) if words]
        return Verdict(tone, headline, reasons, remedy if first.remedy else None, details)
    passed = sum(bool(check.passed) for check in checks)
    if not passed:
        return Verdict("unsure", "Not checked", [reworded(checks[0].message)], details=details)
    if passed == len(checks):
        return Verdict("good", "No problem found", [f"The fit passes all {passed} checks."], details=details)
    reason = f"The fit passes {passed} of {len(checks)} checks. These data cannot settle the rest."
    return Verdict("unsure", "No problem found, so far as can be told", [reason], details=details)
