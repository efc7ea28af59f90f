"""Serving a link on loopback, as `litex_server` serves a board's."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from zeropoint.errors import InputError
from zeropoint.soc.links import Link, encode_packet, receive_record

HOST = "127.0.0.1"


@contextmanager
def reserving(port: int) -> Iterator[socket.socket]:
    """Port 0 is any free one. Until `listen` is called, clients are refused and do not wait."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((HOST, port))
        except OSError as error:
            raise InputError(
                f"cannot serve on port {port} ({error.strerror}); choose another"
            ) from None
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)  # or a second could bind it
        yield listener


def listen(listener: socket.socket) -> str:
    """Gives the address for a client."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # past an earlier one's clients
    listener.listen()
    return f"tcp://{HOST}:{listener.getsockname()[1]}"


def serve(listener: socket.socket, link: Link) -> None:
    """Until interrupted. One client at a time, as two would spoil each other's runs."""
    while True:
        client, _ = listener.accept()
        with client, suppress(ConnectionError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(f"zeropoint:{HOST}:{listener.getsockname()[1]}".encode())
            _answer(client, link)


def _answer(client: socket.socket, link: Link) -> None:
    from litex.tools.remote.etherbone import EtherboneWrites

    while (record := receive_record(client)) is not None:
        if record.writes is not None:
            link.write_words(record.writes.base_addr, record.writes.get_datas())
        if record.reads is not None:
            runs = _runs(record.reads.get_addrs())
            words = [word for run in runs for word in link.read_words(*run)]
            client.sendall(encode_packet(writes=EtherboneWrites(4, datas=words)))


def _runs(addresses: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The first address and the count of each run of words that follow each other."""
    first = 0
    for end in range(1, len(addresses) + 1):
        if end == len(addresses) or addresses[end] != addresses[end - 1] + 4:
            yield addresses[first], end - first
            first = end
