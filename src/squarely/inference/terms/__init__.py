"""Questions about the terms of a linear model: analyses of variance, and least-squares means."""
