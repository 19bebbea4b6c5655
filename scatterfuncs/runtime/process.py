"""Start the worker process, and exchange requests with it."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from typing import Any

from scatterfuncs.runtime import worker


class Worker:
    """Started on first use and again after a crash."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.loaded: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def request(self, *message: Any) -> tuple[str, Any]:
        """The name of the error, if any, and the result or the error's text."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            command = [sys.executable, "-P", worker.__file__]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            if self._exchange(sys.path)[0]:
                raise RuntimeError(f"could not start onnxruntime in a process of {sys.executable}")
        return self._exchange(message)

    def holds(self, key: int) -> bool:
        return key in self.loaded and self._process is not None and self._process.poll() is None

    def _exchange(self, message: Any) -> tuple[str, Any]:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            reply: tuple[str, Any] = pickle.load(process.stdout)
            return reply
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = process.wait()
            self.stop()
            kind = "TimeoutError" if status == worker.OUT_OF_TIME else "Crash"
            return kind, f"crashed ({f'signal {-status}' if status < 0 else f'status {status}'})"
        except BaseException:  # the reply would answer the next request
            self.stop()
            raise

    def kill(self) -> None:
        """From another thread: end the request that is waiting."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(BrokenPipeError), self._process as process:
                process.kill()
        self._process = None
        self.loaded.clear()


_WORKERS: dict[tuple[int, int], Worker] = {}


def worker_in(lane: int) -> Worker:
    """The two lanes, 0 and 1, are different processes, and so can run at once."""
    return _WORKERS.setdefault((os.getpid(), lane), Worker())  # a forked child must not share its parent's


@atexit.register
def stop_workers() -> None:
    for lane in (0, 1):
        worker_in(lane).stop()
