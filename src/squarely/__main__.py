"""The `squarely` command, and `python -m squarely`."""

import gc


def run() -> None:
    # A small job is mostly imports, whose objects all live on: collecting among them wastes a tenth of its time.
    gc.set_threshold(200_000)
    from squarely.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
