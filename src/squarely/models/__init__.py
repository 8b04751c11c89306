"""What is fitted: linear terms, parsed equations and their derivatives, named curves."""
