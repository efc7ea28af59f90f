"""Ways to a SoC's bus: LiteX's bridge on a serial port, and LiteX's TCP server.

LiteX's own clients wait for ever on a silent port, and take a lost answer for zeros.
"""

import os
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from zeropoint.errors import InputError, ToolError, printable
from zeropoint.soc.boards import check_baud
from zeropoint.toolchain.litex import require_litex

TIMEOUT_SECONDS = 4
ADDRESS_BITS = 32
_BRIDGE_WRITE, _BRIDGE_READ = 1, 2
_BRIDGE_PATIENCE = 0.1  # seconds, after which the bridge drops a command that has not ended
_UNCHECKED_BYTES = 16 * 1024  # 1.5 seconds at the lowest rate


class LinkError(ToolError):
    """The other end has gone or is silent."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"{name}: the link was lost ({cause}); check the cable, the board and the server, "
            "and run again"
        )
        self.cause = cause


class Link(ABC):
    """Addresses are in bytes, and multiples of 4."""

    name: str
    burst_words = 128  # behind a server may be a serial line, whose bridge has little patience

    @abstractmethod
    def read_words(self, address: int, count: int) -> list[int]: ...

    @abstractmethod
    def write_words(self, address: int, words: Sequence[int]) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def _bursts(self, address: int, words: int) -> Iterator[tuple[int, int]]:
        for first in range(0, words, self.burst_words):
            yield address + 4 * first, min(self.burst_words, words - first)

    def read(self, address: int, size: int) -> bytes:
        skipped = address % 4
        bursts = self._bursts(address - skipped, (skipped + size + 3) // 4)
        words = [word for burst in bursts for word in self.read_words(*burst)]
        return struct.pack(f"<{len(words)}I", *words)[skipped : skipped + size]

    def write(
        self, address: int, content: bytes, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        """The bridge writes whole words, so the bytes that share one are read first."""
        before, after = address % 4, -(address + len(content)) % 4
        head = self.read(address - before, before) if before else b""
        tail = self.read(address + len(content), after) if after else b""
        whole, start = head + content + tail, address - before
        checked = start
        for at, count in self._bursts(start, len(whole) // 4):
            words = struct.unpack_from(f"<{count}I", whole, at - start)
            self.write_words(at, words)
            # Writes get no answer. A read keeps them from piling up in front of a slow line, but
            # it waits for a USB chip's latency timer, 16 ms by default.
            last = at + 4 * (count - 1)
            if last - checked < _UNCHECKED_BYTES and last + 4 < start + len(whole):
                continue
            if self.read_words(checked := last, 1) != [words[-1]]:
                raise ToolError(
                    f"{self.name}: the memory at {last:#x} does not keep what is written to it; "
                    "check that its DRAM was set up and that nothing else uses it"
                )
            advance(min(last + 4 - address, len(content)))


class BridgeLink(Link):
    """The commands of LiteX's UARTBone."""

    @abstractmethod
    def exchange(self, sent: bytes, expected: int) -> bytes: ...

    def read_words(self, address: int, count: int) -> list[int]:
        answer = self.exchange(struct.pack(">BBI", _BRIDGE_READ, count, address // 4), 4 * count)
        return list(struct.unpack(f">{count}I", answer))

    def write_words(self, address: int, words: Sequence[int]) -> None:
        count = len(words)
        self.exchange(struct.pack(f">BBI{count}I", _BRIDGE_WRITE, count, address // 4, *words), 0)


@contextmanager
def _watching(name: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise LinkError(name, f"no answer within {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise LinkError(name, error.strerror or printable(str(error))) from None


class SerialLink(BridgeLink):
    def __init__(self, device: str, baud: int) -> None:
        import serial

        self.name = printable(device)
        # A word is 40 bits on the line. A burst takes a quarter of the bridge's patience at most.
        self.burst_words = min(int(_BRIDGE_PATIENCE / 4 * baud / 40), 255)
        try:
            waits = {"timeout": TIMEOUT_SECONDS, "write_timeout": TIMEOUT_SECONDS}
            self._port = serial.Serial(device, baud, exclusive=True, **waits)
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else "it is no serial port for this rate"
            remedy = "give the board's, such as /dev/ttyUSB0, or tcp://HOST:PORT"
            if isinstance(error.__context__, PermissionError):
                remedy = 'join the group that owns it (on Debian or Ubuntu, "dialout")'
            elif isinstance(error.__context__, BlockingIOError):
                cause, remedy = "another program has it", "close that one"
            raise InputError(f"{self.name}: cannot be opened ({cause}); {remedy}") from None
        with suppress(AttributeError, NotImplementedError, ValueError):  # Linux and a USB chip
            self._port.set_low_latency_mode(True)
        time.sleep(1.5 * _BRIDGE_PATIENCE)  # an earlier program may have stopped inside a command
        self._port.reset_input_buffer()

    def exchange(self, sent: bytes, expected: int) -> bytes:
        with _watching(self.name):
            self._port.write(sent)
            answer = bytes(self._port.read(expected))
            if len(answer) < expected:
                raise TimeoutError
        return answer

    def close(self) -> None:
        self._port.close()


class TcpLink(Link):
    def __init__(self, url: str) -> None:
        from litex.tools.remote import etherbone

        self.name, self._etherbone = printable(url), etherbone
        try:
            parts = urlsplit(url)
            if not parts.hostname or not parts.port or parts.path.strip("/"):
                raise ValueError
            self._socket = socket.create_connection((parts.hostname, parts.port), TIMEOUT_SECONDS)
        except ValueError:
            raise InputError(f"{self.name}: is no address such as tcp://localhost:1234") from None
        except OSError as error:
            raise InputError(
                f"{self.name}: nothing answers there ({error.strerror or error}); start "
                '"litex_server" or "zeropoint soc --board sim --serve PORT", or check the address'
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._greeted = False

    def _send(self, **fields: object) -> None:
        if not self._greeted:
            self._greeted = bool(self._socket.recv(128))  # the server's name comes first
        self._socket.sendall(encode_packet(**fields))

    def read_words(self, address: int, count: int) -> list[int]:
        addresses = [address + 4 * number for number in range(count)]
        with _watching(self.name):
            self._send(reads=self._etherbone.EtherboneReads(4, addrs=addresses))
            began = time.monotonic()
            record = receive_record(self._socket)
            if time.monotonic() - began >= TIMEOUT_SECONDS and record is None:
                raise TimeoutError
        if record is None or record.writes is None or record.wcount != count:
            raise LinkError(self.name, "the server closed it, or sent what LiteX's does not")
        return list(record.writes.get_datas())

    def write_words(self, address: int, words: Sequence[int]) -> None:
        with _watching(self.name):
            self._send(writes=self._etherbone.EtherboneWrites(4, base_addr=address, datas=words))

    def close(self) -> None:
        self._socket.close()


def encode_packet(**fields: object) -> bytes:
    """An Etherbone packet with one record, of `reads` or of `writes`."""
    from litex.tools.remote.etherbone import EtherbonePacket, EtherboneRecord

    packet, record = EtherbonePacket(ADDRESS_BITS), EtherboneRecord(4)
    vars(record).update(fields)
    packet.records = [record]
    packet.encode()
    return bytes(packet.bytes)


def receive_record(connection: socket.socket) -> Any:
    """None if the other end closes, is silent for too long, or sends no Etherbone."""
    from litex.tools.remote.etherbone import EtherboneIPC, EtherbonePacket, etherbone_magic

    content = EtherboneIPC().receive_packet(connection, 4)
    # The fourth byte gives the sizes of addresses and of words.
    if not content or (int.from_bytes(content[:2]), content[3]) != (etherbone_magic, 0x44):
        return None
    packet = EtherbonePacket(ADDRESS_BITS, content)
    packet.decode()
    return packet.records[0]


def open_link(port: str, baud: int) -> Link:
    """`port` is a serial device, or tcp://HOST:PORT."""
    require_litex("litex")
    check_baud(baud)
    port = port.strip()
    return TcpLink(port) if port.lower().startswith("tcp:") else SerialLink(port, baud)
