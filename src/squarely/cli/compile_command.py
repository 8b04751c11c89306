"""`squarely compile`."""

from squarely.cli.console import say


def compile() -> None:
    """Compile the fast code now, so that no later fit waits for it. That takes about a minute, once."""
    from squarely.api.compiling import fill_cache

    cache = fill_cache()
    say(f"Compiled {cache.added} of {cache.kernels} kernels; {cache.kernels - cache.added} were in the cache already.")
    say(f"The cache is in {cache.folder}")
