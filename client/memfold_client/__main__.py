"""The `memfold` command. Every call pays for start-up, so this does no more than it must."""

import gc
import os
import sys


def main() -> None:
    # A command lives for a moment: collecting garbage during imports and at exit costs a fifth of that.
    gc.disable()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from memfold_client.cli.main import memfold

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    try:
        memfold(prog_name="memfold")
    except SystemExit as done:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(done.code if isinstance(done.code, int) else int(bool(done.code)))


if __name__ == "__main__":
    main()
