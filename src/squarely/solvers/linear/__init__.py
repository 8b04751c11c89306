"""Models that are linear in their parameters, solved exactly from sums."""
