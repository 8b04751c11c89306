"""Files in and out: finding a file's tables, reading one strictly, and writing."""
