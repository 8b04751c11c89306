"""`python -m squarely`."""

from squarely.cli.main import main

main()
