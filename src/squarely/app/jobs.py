"""What the server hands to a worker."""

from typing import NamedTuple

from squarely.app.state import State
from squarely.app.store import Stored


class Job(NamedTuple):
    task: str  # "draw" for what is quick, "complete" for the whole page, or the name of a file to export
    data: Stored
    state: State
    drawn: str = ""  # the key of the plot that the tab already shows
