"""Time and memory, measured the same way for every contender."""

import ctypes
import functools
import gc
import re
import time
from pathlib import Path

import onnxruntime


def session_options(threads=2):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def loaded(model, threads=2, library=None):
    """A call from feeds to outputs. The package's own session would add a change of thread if there is a Loop."""
    options = session_options(threads)
    if library:
        options.register_custom_ops_library(library)
    return functools.partial(onnxruntime.InferenceSession(model.SerializeToString(), options).run, None)


def best_times(calls, rounds=7, budget=1.5, pause=0.01, turn=0.005):
    """The least seconds of each call. Each runs for a `turn`, in `rounds` rounds or until `budget` seconds are used."""
    best = dict.fromkeys(calls, float("inf"))
    deadline = time.perf_counter() + budget
    done = 0
    while done < rounds or time.perf_counter() < deadline:
        for name, call in calls.items():
            time.sleep(pause)  # lets the last contender's threads stop spinning
            spent = 0
            while spent < turn:
                start = time.perf_counter()
                call()
                seconds = time.perf_counter() - start
                best[name], spent = min(best[name], seconds), spent + seconds
        done += 1
    return best


def first_run(call):
    """The result of a call that has not run before, and the bytes that it adds to Linux's resident peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse memory that is already resident
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    result = call()
    return result, _status("VmHWM") - before


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
