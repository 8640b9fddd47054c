"""The `autostack` command. Each command imports what it needs, so that help is instant."""

import gc
import io
import os
import sys
import time


def main() -> None:
    # The time limit counts from the start of the process, which has done nothing but compute.
    started_at = time.monotonic() - time.process_time()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe may not take a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # importing makes millions of objects, and hardly any garbage
    sys.path.append(os.getcwd())  # for the user's own learners; last, so that it shadows nothing

    try:
        from autostack.cli.app import run

        status = run(sys.argv[1:], started_at)
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # spares the exit a long collection of every imported library
    sys.exit(status)
