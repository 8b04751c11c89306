"""A stable counting sort of rows by group, on all cores."""

import numpy as np

from squarely.kernels.jit import LINEAR
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans, thread_count

_SECONDS_A_ROW = 2e-6  # uncompiled
# A thread is worth starting for this many rows, and for this many to each of the counts that it must keep.
_LEAST_ROWS, _ROWS_PER_COUNT = 50_000, 4


@LINEAR.kernel(seconds_to_compile=1)
def _count(codes: Array, counts: Array, first_rows: Array, offset: int) -> bool:
    """Count each code, and note a row that has it. Return whether the codes never fall."""
    ascending, last = True, 0
    for i in range(len(codes)):
        code = codes[i]
        if counts[code] == 0:
            first_rows[code] = offset + i
        counts[code] += 1
        ascending &= code >= last
        last = code
    return ascending


@LINEAR.kernel(seconds_to_compile=1)
def _scatter(codes: Array, values: Array, places: Array, out: Array) -> None:
    for i in range(len(codes)):
        code = codes[i]
        out[places[code]] = values[i]
        places[code] += 1


def frozen(array: Array) -> Array:
    """Return a contiguous read-only view, so that the kernels see one type."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Partition:
    """The groups of rows that share a code, in order of code."""

    def __init__(self, codes: Array, bound: int) -> None:
        self._codes = frozen(codes)
        compiled = _count.compiling(len(codes) * _SECONDS_A_ROW)
        self._spans = spans(len(codes), min(thread_count(), len(codes) // max(_ROWS_PER_COUNT * bound, _LEAST_ROWS)))
        counts, first_rows = np.zeros((len(self._spans), bound), np.int64), np.zeros(bound, np.int64)
        jobs = list(zip(self._spans, counts))
        ascending = in_parallel(
            lambda job: _count(compiled, self._codes[job[0]], job[1], first_rows, job[0].start), jobs
        )
        self.in_order = all(ascending) and all(codes[span.start - 1] <= codes[span.start] for span in self._spans[1:])
        sizes = counts.sum(axis=0)
        stops = np.cumsum(sizes)
        self._places = stops - sizes + np.cumsum(counts, axis=0) - counts
        self.first_rows = first_rows[sizes > 0]  # some row of each group
        self.edges = np.column_stack([stops - sizes, stops])[sizes > 0]

    def arrange(self, values: Array) -> Array:
        """Put a column of 8-byte values in order of group."""
        bits, out = frozen(values).view(np.int64), np.empty(len(values), np.int64)
        jobs = list(zip(self._spans, self._places.copy()))
        compiled = _scatter.compiling(len(values) * _SECONDS_A_ROW)
        in_parallel(lambda job: _scatter(compiled, self._codes[job[0]], bits[job[0]], job[1], out), jobs)
        return out.view(values.dtype)

    def order(self) -> Array:
        rows = np.arange(len(self._codes))
        return rows if self.in_order else self.arrange(rows)
