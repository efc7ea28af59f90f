"""AXI4 and AXI4-Lite ports, as the manager sees them, under their standard signal names."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

MAX_BURST_BEATS = 16
MAX_OUTSTANDING = 8
BURST_INCR = 0b01
CACHE_NORMAL_BUFFERABLE = 0b0011
PROT_DATA_NONSECURE = 0b010
RESPONSE_OKAY = 0b00
RESPONSE_SLVERR = 0b10

_ADDRESS = {
    "id": 1,
    "addr": 32,
    "len": 8,
    "size": 3,
    "burst": 2,
    "lock": 1,
    "cache": 4,
    "prot": 3,
}


def _request(prefix: str, fields: dict[str, int]) -> dict[str, wiring.Member]:
    members = {prefix + name: Out(width) for name, width in fields.items()}
    return members | {f"{prefix}valid": Out(1), f"{prefix}ready": In(1)}


def _response(prefix: str, fields: dict[str, int]) -> dict[str, wiring.Member]:
    return {name: member.flip() for name, member in _request(prefix, fields).items()}


def read_signature(data_bits: int) -> wiring.Signature:
    return wiring.Signature(
        _request("ar", _ADDRESS)
        | _response("r", {"id": 1, "data": data_bits, "resp": 2, "last": 1})
    )


def write_signature(data_bits: int) -> wiring.Signature:
    return wiring.Signature(
        _request("aw", _ADDRESS)
        | _request("w", {"data": data_bits, "strb": data_bits // 8, "last": 1})
        | _response("b", {"id": 1, "resp": 2})
    )


def full_signature(data_bits: int) -> wiring.Signature:
    return wiring.Signature(
        dict(write_signature(data_bits).members) | dict(read_signature(data_bits).members)
    )


def lite_signature(address_bits: int) -> wiring.Signature:
    address = {"addr": address_bits, "prot": 3}
    return wiring.Signature(
        _request("aw", address)
        | _request("w", {"data": 32, "strb": 4})
        | _response("b", {"resp": 2})
        | _request("ar", address)
        | _response("r", {"data": 32, "resp": 2})
    )
