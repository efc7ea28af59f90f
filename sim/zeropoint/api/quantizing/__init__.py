"""From a float model to an int8 one, by its own ecosystem's quantizer."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zeropoint.api.accuracy.evaluation import Evaluation, evaluate_data
from zeropoint.api.accuracy.float_model import FloatModel, FloatRun
from zeropoint.api.inputs import DataSet, Inputs
from zeropoint.api.models import PathLike, choose_match
from zeropoint.api.quantizing.calibration import Calibration, Method
from zeropoint.errors import InputError, ZeropointError, printable, quoted
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import parse_model
from zeropoint.golden.rules import missing_rules
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.progress import Progress, Say, quiet

_MOST_JUDGED = 256  # of the calibration inputs
_GOOD_DB = 20.0  # at the outputs; below it, further methods are tried


@dataclass(frozen=True)
class Quantized:
    """`evaluation` is on the first calibration inputs. It is None if the model is refused."""

    source: bytes
    method: str
    evaluation: Evaluation | None = None


def quantize_model(
    path: PathLike,
    inputs: Inputs,
    *,
    until: Sequence[str] = (),
    shapes: Sequence[Sequence[int]] = (),
    integer_io: bool = False,
    match: str | None = None,
    say: Say = quiet,
    progress: Progress = quiet,
) -> Quantized:
    """Quantize a float .onnx or .tflite file. `load_model` takes the result's `source`."""
    edits = Edits.of(until, shapes, integer_io)
    return quantize_file(Path(path), inputs, edits, match, say, progress)


def quantize_file(
    path: Path, inputs: Inputs, edits: Edits, match: str | None, say: Say, progress: Progress
) -> Quantized:
    if inputs is None:
        raise InputError(f"{path}: quantizing needs calibration inputs; give some as --input")
    floats = FloatModel(path, edits)
    methods = _methods(floats.format)
    ports = Model(floats.name, floats.format, b"", Graph(floats.inputs, floats.inputs, ()))
    data = DataSet(inputs, ports, Match.EXACT, 0, say)
    _check_calibration(floats, data)
    best: Quantized | None = None
    for name, method in methods.items():
        say(f"calibrating by {name}")
        with _quietly(floats):
            source = method(floats, Calibration(data, progress), edits.integer_io)
        result = _evaluated(Quantized(source, name), floats, data, match, progress)
        if best is None or _snr_db(result) > _snr_db(best):
            best = result
        if result.evaluation is None or _snr_db(best) >= _GOOD_DB:
            break
    assert best is not None
    return best


def _methods(model_format: str) -> dict[str, Method]:
    if model_format == "onnx":
        from zeropoint.api.quantizing.onnx import METHODS
    else:
        from zeropoint.api.quantizing.tflite import METHODS
    return METHODS


def _check_calibration(floats: FloatModel, data: DataSet) -> None:
    """The data must have a range, and the runtime must get a result from it."""
    firsts, varying = next(iter(data)).inputs, set[int]()
    for sample in data:
        pairs = enumerate(zip(sample.inputs, firsts, strict=True))
        varying.update(n for n, (values, first) in pairs if (values != first.flat[0]).any())
    for position, tensor in enumerate(floats.inputs):
        if position not in varying and (tensor.is_float or not varying):
            raise InputError(
                f"{data.source}: every value for input {quoted(tensor.name)} is "
                f"{firsts[position].flat[0]:g}, so there is no range to calibrate; give real inputs"
            )
    with closing(FloatRun(floats)) as run:
        run.ask(firsts)
        values = run.answer()
    for name in floats.wiring.outputs:
        if not np.isfinite(values.get(name, 0)).all():
            raise InputError(
                f"{floats.name}: its output {quoted(name)} is NaN or infinite for the first of "
                f"{data.source}; check the model, and the range of its inputs"
            )


@contextmanager
def _quietly(floats: FloatModel) -> Iterator[None]:
    """The quantizers print and log as they go. Their errors have no common base."""
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            with warnings.catch_warnings(action="ignore"):
                yield
    except (ZeropointError, MemoryError, OSError):
        raise
    except Exception as error:
        raise InputError(
            f"{floats.name}: its quantizer failed ({printable(str(error) or repr(error), 300)}); "
            "export the model again, or end it earlier with --until"
        ) from None
    finally:
        logging.disable(logging.NOTSET)


def _evaluated(
    result: Quantized, floats: FloatModel, data: DataSet, match: str | None, progress: Progress
) -> Quantized:
    try:
        model = parse_model(result.source, floats.name)
    except InputError:
        return result
    rule = choose_match(model, match)
    if missing_rules(model, rule):
        return result
    own = DataSet(data.arrays, model, rule, 0, quiet).head(_MOST_JUDGED)
    evaluation = evaluate_data(model, rule, own, floats=floats, progress=progress)
    return replace(result, evaluation=evaluation)


def _snr_db(result: Quantized) -> float:
    return result.evaluation.snr_db or 0.0 if result.evaluation else -np.inf
