"""Run as a script beside an embedded Ray: when the command ends or is killed, this ends what Ray has left running.

The processes are known by their private HOME, which is the argument. It waits for a line on standard input,
or for that to close.
"""

import shutil
import signal
import sys
from contextlib import suppress

import psutil


def end_those_at(home: str) -> bool:
    """Whether there were any."""
    found = [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get("HOME") == home]
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(found, timeout=0.5)
    return bool(found)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.readline()
    for _ in range(5):  # One of them may just have started another.
        if not end_those_at(sys.argv[1]):
            break
    shutil.rmtree(sys.argv[1], ignore_errors=True)
