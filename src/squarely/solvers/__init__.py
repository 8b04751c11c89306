"""Linear, robust, errors-in-x and nonlinear solvers. Each returns a `Solution`."""
