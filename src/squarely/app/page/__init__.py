"""What a worker does with a state: the fit, and the page, the plot and the files that show it."""
