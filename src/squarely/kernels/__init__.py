"""Compiled loops on arrays: twice-precision arithmetic, sums, the solve and slope selection."""
