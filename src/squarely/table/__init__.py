"""Tables wherever they are kept, as batches of columns with numbered rows."""
