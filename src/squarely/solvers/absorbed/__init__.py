"""Linear fits with absorbed factors: `y ~ x | firm + year`."""
