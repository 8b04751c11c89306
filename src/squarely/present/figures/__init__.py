"""Plots, with what is drawn kept apart from the drawing."""
