"""The sums of a linear fit, their merging and their solution."""
