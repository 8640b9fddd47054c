"""The `autostack` command. Each command imports what it needs, so that help is instant."""

import gc
import io
import os
import sys
import time


def main() -> None:
    """Run the command line of this process, and exit with its status."""
    # The time limit counts from the start of the process, which has done nothing but compute.
    started_at = time.monotonic() - time.process_time()
    _prepare_streams()
    gc.set_threshold(100_000)  # importing makes millions of objects, and hardly any garbage
    sys.path.append(os.getcwd())  # for the user's own learners; last, so that it shadows nothing

    try:
        from autostack.cli.app import run

        status = run(sys.argv[1:], started_at)
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        from autostack.cli.terminal import complain

        cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}."
        complain(f"{cause} This was unexpected; PYTHONDEVMODE=1 shows where it arose.", error)
        status = 1
    _drop_unwritable_output()
    gc.freeze()  # spares the exit a long collection of every imported library
    sys.exit(status)


def _prepare_streams() -> None:
    """Make the standard streams safe to write to, whatever the shell did with them."""
    # A stream that the shell closed would lend its number to the next file that is opened.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe may not take a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, which Python would retry and report at the exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
