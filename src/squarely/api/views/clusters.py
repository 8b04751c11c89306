"""The option `cluster`: one column of labels, or several for errors that are clustered more than one way."""

from collections.abc import Mapping, Sized
from typing import Any

from squarely.errors import DataError
from squarely.table.source import Source

MOST_WAYS = 4  # Each further way doubles the work.


def _is_several(given: Any, table: Source | None) -> bool:
    """Tell a list of names or of columns from a list with a label for each row."""
    if not isinstance(given, list | tuple) or not given or not all(isinstance(each, Sized) for each in given):
        return False
    if not all(isinstance(each, str) for each in given):
        return len(given) <= MOST_WAYS and not all(isinstance(each, tuple | bytes) for each in given)
    if table is None or len(set(given)) < len(given):
        return False
    return len(given) == 1 or (any if len(given) <= MOST_WAYS else all)(name in table.names for name in given)


def by_way(extras: Mapping[str, Any], table: Source | None) -> dict[str, Any]:
    """Return the options for rows, with one for each way of clustering: cluster, cluster2 and so on."""
    ways = extras["cluster"] if _is_several(extras["cluster"], table) else [extras["cluster"]]
    if len(ways) > MOST_WAYS:
        raise DataError(f"`cluster` names {len(ways)} columns, and the limit is {MOST_WAYS}. Choose fewer.")
    return {**extras, **dict(zip(WAYS, ways))}


WAYS = ("cluster", *(f"cluster{k}" for k in range(2, MOST_WAYS + 1)))
