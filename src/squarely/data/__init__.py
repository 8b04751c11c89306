"""Files, frames and arrays to batches of columns with row numbers."""
