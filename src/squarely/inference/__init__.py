"""Intervals, tests, prediction, calibration, comparison and checks, as plain data."""
