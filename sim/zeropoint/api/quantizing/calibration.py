"""Calibration inputs as the quantizers take them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zeropoint.api.accuracy.float_model import FloatModel
from zeropoint.api.inputs import DataSet
from zeropoint.model.tensor import Array
from zeropoint.progress import Progress


@dataclass(frozen=True)
class Calibration:
    data: DataSet
    progress: Progress

    def pieces(self, length: int) -> Iterator[list[list[Array]]]:
        """So many inferences at a time, since a quantizer holds all that it gets in memory."""
        piece = []
        for done, sample in enumerate(self.data, 1):
            piece.append(sample.inputs)
            if len(piece) == length or done == len(self.data):
                yield piece
                self.progress(done, len(self.data))
                piece = []


Method = Callable[[FloatModel, Calibration, bool], bytes]  # the flag is --integer-io
