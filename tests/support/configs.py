"""Random legal configs."""

import random
from contextlib import suppress

from zeropoint.isa.config import KIB, ROUNDINGS, Config


def random_config(seed, most_macs=128):
    """Each option is there about half of the time, where the sizes allow it."""
    draw = random.Random(seed)

    def power(least, most):
        return least << draw.randrange((most // least).bit_length())

    def chance(share=0.5):
        return draw.random() < share

    # The options are drawn once, or those that fewer sizes allow would be rare.
    paired, side_port, lookup_tables = chance(), chance(), chance(0.7)
    options = {
        "paired_products": paired,
        "depthwise_taps": draw.choice((1, 1, 2, 3)),
        "packed_constants": paired and most_macs >= 64 and chance(),
        "requant_dsps": draw.choice((4, 2)),
        "overlapped_runs": chance(),
        "side_port": side_port,
        "residual_add": side_port and lookup_tables and chance(0.7),
        "roundings": ROUNDINGS if chance() else draw.sample(ROUNDINGS[:3], draw.randint(1, 3)),
        "wide_results": chance(0.6),
        "lookup_tables": lookup_tables,
        "counters": chance(),
    }
    has_tables = chance(0.4)
    while True:
        rows, columns, lanes = power(2, 32), power(2, 32), power(4, 32)
        sizes = power(1, 8), power(4 * KIB, 256 * KIB), power(KIB, 128 * KIB), power(32, 4 * KIB)
        sizes += power(4, 512), power(32, 128)
        tables = has_tables * power(2 * lanes, 256)
        with suppress(ValueError):
            config = Config(
                f"random{seed}", rows, columns, lanes, *sizes, **options, channel_tables=tables
            )
            if config.macs <= most_macs:
                return config
