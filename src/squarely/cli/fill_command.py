"""`squarely fill`."""

from typing import Annotated

from squarely.api.options import WRITING, Options, Questions, Splitting
from squarely.cli.console import progress_bar, say
from squarely.cli.flags import Data, check_data, flag, with_data, with_flags


@with_flags(options=None, splitting=["by"], questions=["level"])
def fill(
    splitting: Splitting,
    options: Options,
    output: Annotated[
        str,
        flag(
            "-o --output", "OUT", "The file to write. The input's own format keeps every other cell as it was.", WRITING
        ),
    ],
    questions: Questions,
    data: Data = None,
) -> None:
    """Fill a table's missing values of y, marking each and giving its prediction interval."""
    from squarely.api.answers.describing import fill_file
    from squarely.api.answers.outputs import check_outputs

    check_data(options, data)
    check_outputs(data, others=[output])
    with progress_bar() as progress:
        options = with_data(options, data) | {"progress": progress}
        shown = fill_file(options, output, splitting.by, questions.level).text()
    say(shown)
