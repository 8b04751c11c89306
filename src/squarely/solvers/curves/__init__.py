"""Nonlinear least squares, from a start or by search."""
