"""One fit for each group or window."""
