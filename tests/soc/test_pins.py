"""The ULX3S's top at its pins: BIOS, SDRAM and serial upload, up to the firmware's PASS."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from zeropoint.sim import demo
from zeropoint.soc.boards import ULX3S
from zeropoint.toolchain.verilator import build_simulator

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
BAUD = 3_000_000
FLAGS = (
    "--top-module",
    "board",
    "-O3",
    "--timescale-override",
    "1ns/1ns",
    "-Wno-fatal",
    "-Wno-lint",
)


def assert_clocks(top, mhz):
    """What the stand-in of the PLL takes for granted."""
    pll = {name: int(n) for name, n in re.findall(r"\.(CLK\w+) +\(\d+'d(\d+)\)", top)}
    oscillator = 25 / pll["CLKI_DIV"] * pll["CLKFB_DIV"] * pll["CLKOS3_DIV"]
    rates = [oscillator / pll[f"{output}_DIV"] for output in ("CLKOP", "CLKOS", "CLKOS2")]
    assert rates == [mhz, 2 * mhz, 2 * mhz]
    early, late = (pll[f"{n}_CPHASE"] + pll[f"{n}_FPHASE"] / 8 for n in ("CLKOS", "CLKOS2"))
    assert late - early == pll["CLKOS2_DIV"] / 2


def simulator(folder):
    own = [HERE / name for name in ("ulx3s_board.v", "ulx3s_board.cpp", "sdram.h")]
    files = {path.name: path.read_text() for path in [*sorted(folder.glob("*.v")), *own]}
    # LiteX declares the data pins as inputs, and leaves the rest to the primitives.
    top, count = re.subn(r"input( +wire +\[15:0\] sdram_dq)", r"inout\1", files["zeropoint_soc.v"])
    assert count == 1
    return build_simulator(files | {"zeropoint_soc.v": top}, FLAGS, "the ULX3S", print)


def upload(image):
    """As `litex_term --safe` talks to the BIOS: what to wait for, and what to send."""
    from litex.tools import litex_term as term

    def frame(command, offset, data=b""):
        made = term.SFLFrame()
        made.cmd, made.payload = command, struct.pack(">I", 0x4000_0000 + offset) + data
        return made.encode()

    frames = [frame(term.sfl_cmd_load, at, image[at : at + 60]) for at in range(0, len(image), 60)]
    talk = [term.sfl_magic_req, term.sfl_magic_ack + frames[0]]
    for each in (*frames[1:], frame(term.sfl_cmd_jump, 0)):
        talk += term.sfl_ack_success, each
    return [*talk, b"golden\r\n", b""]


def heard(cli, mhz, flags, talk, real_mhz=None):
    """The exit status, and all that came over the serial line. `talk` is given the SoC's folder."""
    board = "--board", "ulx3s", "--config", "small", "--baud", BAUD, "--clock", mhz
    folder = Path("soc")
    assert cli("soc", "-o", folder, *board, *flags).status == 0
    assert_clocks((folder / "zeropoint_soc.v").read_text(), mhz)
    real_mhz = real_mhz or mhz
    command = [simulator(folder), str(real_mhz), str(BAUD * real_mhz / mhz)]
    texts = b"".join(struct.pack("<I", len(text)) + text for text in talk(folder))
    run = subprocess.run(command, input=texts, cwd=folder, capture_output=True)
    return run.returncode, run.stdout.decode(errors="replace")


def test_it_boots_takes_the_firmware_and_passes(cli):
    def talk(folder):
        return upload((folder / "firmware.bin").read_bytes())

    status, text = heard(cli, ULX3S.clock_mhz, ["--model", demo.MODEL], talk)
    assert status == 0, text[-2000:]
    assert "Memtest OK" in text
    assert "PASS: the outputs equal golden" in text


def test_without_a_cpu_the_sdram_starts_and_keeps_a_text_unless_its_clock_is_too_fast(cli):
    text, address = b"kept in the SDRAM, word by word.", struct.pack(">BI", 8, 0x4012_3400 // 4)
    nothing = bytes(6 * 50)  # commands that do nothing, while the SDRAM starts
    talk = [b"", nothing + b"\1" + address + text + b"\2" + address, text, b""]
    assert heard(cli, 50, ["--cpu", "none"], lambda _: talk) == (0, text.decode())
    status, fault = heard(cli, 50, ["--cpu", "none"], lambda _: talk, real_mhz=70)
    assert (status, "SDRAM: " in fault) == (1, True)
