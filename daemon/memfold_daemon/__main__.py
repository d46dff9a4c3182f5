"""The daemon's process. `memfold daemon run` starts it, and tells it where things are."""

import argparse
import logging
import sqlite3
import sys
from pathlib import Path

from memfold_daemon.server import serve
from memfold_daemon.settings import Places
from memfold_sync.errors import InvalidInput, MemfoldError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m memfold_daemon")
    for name in "config", "state", "stores", "socket":
        parser.add_argument(f"--{name}", type=Path, required=True)
    places = Places(**vars(parser.parse_args()))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("memfold_daemon").setLevel(logging.INFO)
    try:
        serve(places)
    except (MemfoldError, OSError) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InvalidInput) else 1
    except sqlite3.DatabaseError as error:
        print(
            f"The local state in {places.state} cannot be used: {error}. If it is damaged, move that folder away: "
            "it is rebuilt from the sync area and the store directories.",
            file=sys.stderr,
        )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
