"""The local app.

A tab holds its own `State`: which data, and the text of every control. It sends that whole with each change, and gets
back the page and the plot. So the server keeps only the uploads, and tabs cannot disturb each other.
"""
