"""The size of a MAC array, and the layouts of its beats."""

from dataclasses import dataclass

from amaranth.lib import data

from zeropoint.hw.parts import (
    Named,
    codes,
    optional,
)
from zeropoint.isa.config import MOST_TAPS, Config
from zeropoint.isa.modes import MacMode


@dataclass(frozen=True)
class MacShape:
    """`rows` x `columns` multipliers, `lanes` accumulators, `output_lanes` of them a beat.

    If `paired`, each multiplier can do two MACs of a dot product. A lane can sum `taps` products.
    """

    rows: int
    columns: int
    lanes: int
    output_lanes: int
    paired: bool = False
    taps: int = 1

    def __post_init__(self) -> None:
        for name in ("rows", "columns", "lanes", "output_lanes"):
            if (value := getattr(self, name)) < 1 or value & (value - 1):
                raise ValueError(f"{name} must be a power of two, not {value}")
        if not max(self.rows, self.columns) <= self.lanes <= self.rows * self.columns:
            raise ValueError(
                f"lanes must be between max(rows, columns) and rows * columns, not {self.lanes}"
            )
        if self.output_lanes > self.rows:
            raise ValueError(f"output_lanes must be at most {self.rows}, not {self.output_lanes}")
        if self.paired and self.lanes < 2 * self.columns:
            raise ValueError(f"lanes must be at least 2 * columns to pair, not {self.lanes}")
        most_taps = min(MOST_TAPS, self.rows * self.columns // self.lanes)
        if not 1 <= self.taps <= most_taps:
            raise ValueError(f"taps must be between 1 and {most_taps}, not {self.taps}")

    @classmethod
    def of(cls, config: Config) -> "MacShape":
        sizes = config.rows, config.columns, config.depthwise_lanes, config.requant_lanes
        return cls(*sizes, config.paired_products, config.depthwise_taps)

    @property
    def span(self) -> int:
        """The most codes of a dot product in one beat."""
        return self.columns * (2 if self.paired else 1)

    @property
    def result_beats(self) -> int:
        return self.lanes // self.output_lanes

    @property
    def window(self) -> data.StructLayout:
        return data.StructLayout(
            {
                "codes": codes(self.lanes),
                "zero_point": 8,
                "signed": 1,
                "mode": Named(MacMode),
                "last": 1,  # ends the sum
                "last_beat": range(max(self.result_beats, 2)),  # output beats wanted, less one
                **optional(self.paired, paired=1),
                **optional(self.taps > 1, history=2, lead=1),
            }
        )

    @property
    def weights(self) -> data.StructLayout:
        """Code `column * rows + row` goes to that multiplier; in lane modes, code n to lane n.

        A pair's second weights follow the first, and each tap's follow those of the one before.
        """
        return data.StructLayout(
            {
                "codes": codes(self.rows * self.span),
                "zero_points": codes(self.lanes),
                "signed": 1,
            }
        )
