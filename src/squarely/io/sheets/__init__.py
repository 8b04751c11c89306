"""Workbooks. A sheet becomes the text that it would be saved as, with every digit, and is read as text is."""
