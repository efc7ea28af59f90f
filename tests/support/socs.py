"""A simulated SoC behind each kind of port, all on this machine."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading
import tty
from contextlib import closing, contextmanager

from zeropoint.isa.config import BASE
from zeropoint.isa.registers import STATUS
from zeropoint.soc.boards import choose_system
from zeropoint.soc.generation import generate
from zeropoint.soc.memory_map import CORE_ORIGIN
from zeropoint.soc.simulator import SimulatedSoc


def simulated_soc(config=BASE, **choices):
    return closing(SimulatedSoc(generate(choose_system("sim", config, **choices), print), print))


@contextmanager
def serving(folder, *flags):
    """`zeropoint soc --serve` on a free port. Gives its address, and the process."""
    command = ["soc", "--board", "sim", "-o", folder, "--serve", "0", "--json", *flags]
    with subprocess.Popen(
        [sys.executable, "-m", "zeropoint.cli", *command], stdout=subprocess.PIPE
    ) as server:
        try:
            yield json.loads(server.stdout.readline())["port"], server
        finally:
            server.send_signal(signal.SIGTERM)
            server.wait(60)


@contextmanager
def serial_port(soc, commands=None):
    """The name of a terminal whose bytes go to the SoC's bridge. It is silent after `commands`."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    ending = threading.Event()

    def take(count):
        taken = b""
        while len(taken) < count and not ending.is_set():
            if select.select([ours], [], [], 0.05)[0]:
                taken += os.read(ours, count - len(taken))
        return taken

    def relay():
        passed = 0
        while passed != commands and len(head := take(6)) == 6:
            is_write, size = head[0] == 1, 4 * head[1]
            if 4 * int.from_bytes(head[2:]) == CORE_ORIGIN + STATUS.offset:
                soc.read_words(CORE_ORIGIN + STATUS.offset, 1)  # lets the SoC's time pass
            os.write(ours, soc.exchange(head + take(size * is_write), size * (not is_write)))
            passed += 1

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        ending.set()
        thread.join(60)
        os.close(ours)
        os.close(theirs)
