"""Inside a Verilator build of a user's design: a fork for each case that is asked for."""

import gc
import importlib
import json
import os
import sys


def serve() -> None:
    """Reads a request from each line, and writes an empty line when its fork has ended."""
    for module in ("cocotb.regression", "cocotb.logging", os.environ["COCOTB_TEST_MODULES"]):
        importlib.import_module(module)
    gc.freeze()  # or each fork would copy all that its collector looks at
    for line in sys.stdin.buffer:
        if not (child := os.fork()):
            request = json.loads(line)
            os.environ.update(request["environment"])
            os.chdir(request["folder"])
            log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            for descriptor, file in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
                os.dup2(file, descriptor)
            return
        os.waitpid(child, 0)
        os.write(int(os.environ["ZEROPOINT_REPLIES"]), b"\n")
    os._exit(0)
