"""Expressions as trees: parsing, differentiating and evaluating them."""
