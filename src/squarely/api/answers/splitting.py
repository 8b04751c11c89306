"""Whether a request is for one fit or for many. This module must stay light, since `--help` imports it."""

from typing import TYPE_CHECKING, cast

from squarely.api.options import Drawing, Options, Questions

if TYPE_CHECKING:
    from squarely.api.answers.describing import Answers
    from squarely.api.answers.of_groups import GroupAnswers


def fits_each_y(options: Options) -> bool:
    return isinstance(options.get("y"), list) and not (options.get("replicates") or "share" in options)


def are_apart(options: Options, by: list[str] | None, questions: Questions) -> bool:
    """Groups, or several y, are fitted apart unless they share parameters or a test compares them."""
    return bool(by or fits_each_y(options)) and not (options.get("share") or questions.test)


def answers_to(
    options: Options,
    by: list[str] | None,
    questions: Questions,
    drawing: Drawing | None = None,
    *,
    apart: bool | None = None,
) -> "Answers | GroupAnswers":
    """Give `apart` where the questions that decide it are to be put later."""
    keyed = cast(Options, {**options, "by": by}) if by else options
    if are_apart(options, by, questions) if apart is None else apart:
        from squarely.api.answers.of_groups import GroupAnswers

        return GroupAnswers(keyed, questions, drawing)
    from squarely.api.answers.describing import Answers

    return Answers(keyed | {"share": ()} if fits_each_y(options) else keyed, questions, drawing)
