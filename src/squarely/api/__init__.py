"""The public calls, and the checking of their options."""
