"""What is known of the errors: how to whiten residuals, and how far a new row will scatter."""
