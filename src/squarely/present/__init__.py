"""Text, worked steps, plots, HTML and JSON. No statistics."""
