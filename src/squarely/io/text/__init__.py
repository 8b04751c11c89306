"""Tables in text: finding them, settling how to read one, and reading it."""
