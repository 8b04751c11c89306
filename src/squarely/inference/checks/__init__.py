"""Whether to trust a fit: one check for each assumption."""
