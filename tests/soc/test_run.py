"""Models run over a bridge, and a link that fails says why."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from support.socs import serial_port, serving, simulated_soc
from zeropoint import api
from zeropoint.isa import registers
from zeropoint.soc import links
from zeropoint.soc.memory_map import CORE_ORIGIN

pytestmark = pytest.mark.ci


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(links, "TIMEOUT_SECONDS", 0.5)


def compiled(name, **options):
    return api.compile_model(api.load_model(f"{name}.tflite"), **options)


def test_models_are_swapped_over_tcp_without_a_restart(assert_runs, server, state_apart):
    for name in ("segments", "state", "digits", "state"):
        assert min(assert_runs("run", "--port", server, name)["cycles"]) > 100
    assert_runs("run", "--port", server, "--reset-state", "state", expected=state_apart)


def test_the_class_keeps_the_state_between_calls_and_through_a_refused_load(models, server):
    x = np.load("state.npy")
    with api.RemoteCore(server) as core:
        with pytest.raises(api.InputError, match="call load first"):
            core.run(x)
        core.load(compiled("state"))
        first = core.run(x[:1])
        with pytest.raises(api.InputError, match="--config base"):
            core.load(compiled("segments", config="small"))
        rest = core.run(x[1:])
    assert (first.ok, rest.ok) == (True, True)
    np.testing.assert_array_equal(np.concatenate(first.outputs + rest.outputs), models["state"])


def test_it_runs_over_a_serial_port(assert_runs):
    with simulated_soc() as soc, serial_port(soc) as port:
        assert_runs("run", "--port", port, "segments")


def test_it_runs_through_litexs_own_server(assert_runs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        number = free.getsockname()[1]
    with simulated_soc() as soc, serial_port(soc) as port:
        flags = f"--uart --uart-port {port} --bind-ip 127.0.0.1 --bind-port {number}"
        command = [sys.executable, "-u", "-m", "litex.tools.litex_server", *flags.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as litex_server:
            try:
                assert any("tcp port" in line for line in litex_server.stdout)
                time.sleep(0.5)  # it says so just before it listens
                assert_runs("run", "--port", f"tcp://127.0.0.1:{number}", "state")
            finally:
                litex_server.kill()


def test_litexs_own_client_reaches_the_simulated_soc(cli, server):
    from litex import RemoteClient

    client = RemoteClient("127.0.0.1", int(server.rpartition(":")[2]))
    client.open()
    client.write(0x4000_0100, [1, 2, 3])
    answers = client.read(CORE_ORIGIN), client.read(0x4000_0100, 3)
    client.close()
    assert answers == (int.from_bytes(b"ZPNT", "little"), [1, 2, 3])


def test_bytes_beside_a_write_are_kept():
    with simulated_soc() as soc:
        soc.write(0x4000_0000, b"abcdefghijkl")
        soc.write(0x4000_0001, b"12")
        soc.write(0x4000_0007, b"345")
        assert soc.read(0x4000_0001, 10) == b"12defg345k"


def test_a_wrong_output_fails_the_run_and_a_damaged_image_stops_it(models):
    with simulated_soc() as soc:
        core, program = api.RemoteCore(soc), compiled("segments")
        core.load(program)
        end = program.core_segments[0].image.stop
        soc.write(0x4000_0000 + end - 256, bytes(256))  # among its constants
        assert "differs from golden" in core.run(np.load("segments.npy")).first_mismatch.cause
        soc.write(0x4000_0000, bytes(4))
        with pytest.raises(api.SimulationError, match="BAD_IMAGE"):
            core.run()
        with pytest.raises(api.InputError, match="call load first"):
            core.run()


def test_a_core_that_an_earlier_host_left_running_is_stopped(models):
    with simulated_soc() as soc:
        api.RemoteCore(soc).load(compiled("digits"))
        soc.write_words(CORE_ORIGIN + registers.CONTROL.offset, [1])
        core = api.RemoteCore(soc)
        core.load(compiled("state"))
        np.testing.assert_array_equal(core.run(np.load("state.npy")).outputs[0], models["state"])


def test_a_core_of_another_config_is_refused(cli, models, server):
    result = cli("run", "state.tflite", "--port", server, "--config", "small", "--output", "y.npy")
    result.assert_refused(server, "has the config base", "compiled for small", "--config base")
    assert not os.path.exists("y.npy")


def test_a_soc_with_no_core_at_the_address_is_refused(server):
    with pytest.raises(api.InputError, match="no zeropoint core at 0xb0000000"):
        api.RemoteCore(server, origin=0xB000_0000)


def test_a_model_too_large_for_the_socs_memory_is_refused(models):
    with simulated_soc() as soc:
        core = api.RemoteCore(soc)
        core._driver.info = core._driver.info._replace(memory_bytes=4096)
        with pytest.raises(api.InputError, match=r"digits.tflite: needs .* has 4,096"):
            core.load(compiled("digits"))


@contextmanager
def other_server(reply):
    """Sends `reply` to its one client, and stays silent; for None, it closes at once."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer():
            with listener.accept()[0] as client:
                client.sendall(reply or b"")
                try:
                    while reply is not None and client.recv(4096):
                        client.sendall(reply)
                except ConnectionError:
                    pass

        thread = threading.Thread(target=answer, daemon=True)
        thread.start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        thread.join(60)


@pytest.mark.parametrize("reply", [None, b"", b"HTTP/1.1 400 Bad Request\r\n\r\n" * 4])
def test_a_server_of_something_else_is_refused(cli, models, impatient, reply):
    with other_server(reply) as address:
        cli("run", "state.tflite", "--port", address).assert_refused(address, "no bridge answers")


def test_a_port_with_nothing_behind_it_is_refused(cli, models, impatient):
    def refused(port, *phrases):
        cli("run", "state.tflite", "--port", port).assert_refused(port, *phrases)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        refused(f"tcp://127.0.0.1:{unused.getsockname()[1]}", "nothing answers", "--serve")
    with serial_port(None, commands=0) as silent:
        refused(silent, "no bridge answers", "--cpu none", "baud")
        held = links.SerialLink(silent, 115_200)
        refused(silent, "another program has it")
        held.close()
    refused("ttyNothing", "No such file", "/dev/ttyUSB0")
    before = Path("state.npy").read_bytes()
    refused("state.npy", "no serial port")
    assert Path("state.npy").read_bytes() == before
    for address in ("tcp://localhost", "tcp://:1234", "tcp://localhost:99999", "tcp:1234"):
        refused(address, "tcp://localhost:1234")
    refused("localhost:1234", "tcp://HOST:PORT")


def test_a_serial_link_that_drops_leaves_no_output(cli, models, monkeypatch):
    monkeypatch.setattr(links, "TIMEOUT_SECONDS", 2)
    with simulated_soc() as soc, serial_port(soc, commands=40) as port:
        result = cli(
            "run", "state.tflite", "--port", port, "--input", "state.npy", "--output", "y.npy"
        )
    result.assert_refused(port, "the link was lost", "run again", status=3)
    assert not os.path.exists("y.npy")


def test_a_server_that_ends_is_a_lost_link_and_its_port_is_its_own_until_then(cli, models):
    with serving("soc") as (address, process), api.RemoteCore(address) as core:
        taken = cli("soc", "--board", "sim", "-o", "other", "--serve", address.rpartition(":")[2])
        taken.assert_refused("cannot serve on port", "choose another")
        core.load(compiled("state"))
        process.terminate()
        assert process.wait(60) == 130
        with pytest.raises(api.ToolError, match="the link was lost"):
            core.run()


def test_a_load_waits_for_few_answers(monkeypatch):
    """Each costs a USB chip's 16 ms. At 3 Mbaud, 100 kB take 330 ms on the line."""
    content, answers = random_codes(100_000).tobytes(), []
    with simulated_soc() as soc, serial_port(soc) as port:
        link = links.SerialLink(port, 3_000_000)
        exchange = link.exchange
        monkeypatch.setattr(
            link, "exchange", lambda sent, n: answers.append(n) or exchange(sent, n)
        )
        link.write(0x4000_0000, content)
        assert np.count_nonzero(answers) <= 7
        assert link.read(0x4000_0000, len(content)) == content
        link.close()


def test_a_socs_outputs_may_go_into_its_own_folder(cli, models):
    for _ in range(2):
        line = "soc --board sim -o s --model state.tflite --input state.npy --output s/y.npy"
        assert cli(*line.split()).status == 0
        np.testing.assert_array_equal(np.load("s/y.npy"), models["state"])
