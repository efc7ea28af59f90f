"""From what the user gives as input to each inference's tensors."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from zeropoint.api import array_files, pictures
from zeropoint.errors import InputError, quoted
from zeropoint.files.reading import read_file
from zeropoint.formats.npy import read_npy
from zeropoint.formats.wiring import Port
from zeropoint.golden.host import quantize
from zeropoint.golden.network import carry_state, operands_of, run_host_part
from zeropoint.model.calibration import before_quantizing
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.operators import Quantize
from zeropoint.model.tensor import Array, Shape, Tensor, show_shape
from zeropoint.progress import Say

Inputs = Array | Sequence[Array] | Mapping[str, Array] | str | os.PathLike[str] | None
OnQuantized = Callable[[Tensor, Array, Array], None]  # the input, its floats, and their codes


def prepare_sequence(
    given: Inputs,
    model: Model,
    match: Match,
    seed: int,
    say: Say,
    reset_state: bool = False,
    on_quantized: OnQuantized = lambda *_: None,
) -> list[list[Array]]:
    """As `prepare_inputs`, with the state that each inference leaves to the next."""
    batch = prepare_inputs(given, model, match, seed, say, on_quantized)
    return batch if reset_state else carry_state(model.graph, batch, match)


def prepare_inputs(
    given: Inputs,
    model: Model,
    match: Match,
    seed: int,
    say: Say,
    on_quantized: OnQuantized = lambda *_: None,
) -> list[list[Array]]:
    """[inference][input]. `say` hears of every conversion, and `on_quantized` gets its values."""
    if not (tensors := model.graph.inputs):
        if given is not None:
            raise InputError("the program has no arguments, so it takes no input; leave it out")
        return [[]]
    if given is None:
        say(f"no input given: using a random one from seed {seed}")
        random = np.random.default_rng(seed)
        return [[_random_input(tensor, random) for tensor in tensors]]
    source = "the input"
    if isinstance(given, str | os.PathLike):
        source, given = os.fspath(given), _read(given, model, say)
    arrays = _in_model_order(given, tensors, source)
    batches = []
    for values, tensor in zip(arrays, tensors, strict=True):
        batches.append(
            _split(codes := _convert(values, tensor, match, source, say), tensor, source)
        )
        if values.dtype.kind == "f" and not tensor.is_float:
            on_quantized(tensor, values, codes)
    if len(counts := {len(batch) for batch in batches}) > 1:
        raise InputError(
            f"{source}: its arrays hold {sorted(counts)} inferences; give each the same number"
        )
    batch = [list(inference) for inference in zip(*batches, strict=True)]
    _report_saturation(model.graph, batch, match, source, say)
    return batch


def _saturated(reals: Array, coded: Tensor) -> int:
    scales, zero_points = coded.codes.spread(reals.ndim)
    lowest, highest = ((code - zero_points) * scales for code in coded.limits)
    return int(((reals < lowest - scales / 2) | (reals > highest + scales / 2)).sum())


def _report_saturation(
    graph: Graph, batch: Sequence[Sequence[Array]], match: Match, source: str, say: Say
) -> None:
    """Of floats that the model quantizes itself."""
    operators = before_quantizing(graph)
    saturated = {each: 0 for each in operators if isinstance(each, Quantize)}
    floats = [operator for operator in operators if operator.output.is_float]
    for inputs in batch if saturated else ():
        run_host_part(floats, values := dict(zip(graph.inputs, inputs, strict=True)), match)
        for each in saturated:
            saturated[each] += _saturated(operands_of(each, values)[0], each.output)
    for quantizer, count in saturated.items():
        if count:
            coded = quantizer.output
            ends = (np.array(coded.limits)[:, None] - coded.codes.zero_points) * coded.codes.scales
            say(
                f"{source}: {count:,} of {len(batch) * coded.size:,} values saturated at the "
                f"model's {quantizer.origin}, which takes {ends.min():.4g} to {ends.max():.4g}"
            )


def measure_inputs(path: Path, ports: Sequence[Port]) -> list[Shape] | None:
    """The shape of each input in a file, for a model with free axes. None if it has no shapes."""
    content = read_file(path, "input", array_files.DATA_LIMIT)
    if content.startswith(pictures.SIGNATURES) and len(ports) == 1:
        return pictures.measure_picture(content, ports[0])
    if not content.startswith((b"PK", b"\x93NUMPY")):
        return None
    is_npz = content.startswith(b"PK")
    given = (array_files.read_npz if is_npz else read_npy)(content, path)
    named = [Tensor(port.name, (), np.dtype(np.int8)) for port in ports]
    return [values.shape for values in _in_model_order(given, named, str(path))]


def _random_input(tensor: Tensor, random: np.random.Generator) -> Array:
    if tensor.is_float:
        return random.random(tensor.shape, np.float32)
    lowest, highest = tensor.limits
    return np.asarray(random.integers(lowest, highest + 1, tensor.shape), tensor.dtype)


def _read(file: str | os.PathLike[str], model: Model, say: Say) -> Array | dict[str, Array]:
    path, tensor = Path(file), model.graph.inputs[0]
    content = read_file(path, "input", array_files.DATA_LIMIT)
    pixel_range = file.pixel_range if isinstance(file, pictures.Picture) else None
    if pixel_range and not content.startswith(pictures.SIGNATURES):
        raise InputError(f"{path}: is no PNG or JPEG picture; leave out the pixel range")
    if path.suffix.lower() in array_files.RAW_SUFFIXES and not content.startswith(b"\x93NUMPY"):
        count, rest = divmod(len(content), size := tensor.size * tensor.dtype.itemsize)
        if rest or (count > 1 and tensor.shape[:1] != (1,)):
            raise InputError(
                f"{path}: has {len(content):,} bytes, and one input ({tensor.dtype} "
                f"{show_shape(tensor.shape)}) has {size:,}; give whole inputs, without a header"
            )
        say(
            f"{path}: "
            f"read as {count} raw {tensor.dtype} input(s) of shape {show_shape(tensor.shape)}"
        )
        shape = (count, *tensor.shape[1:]) if count > 1 else tensor.shape
        return np.frombuffer(content, tensor.dtype.newbyteorder("<")).reshape(shape)
    if content.startswith(b"PK"):
        return array_files.read_npz(content, path)
    if content.startswith(pictures.SIGNATURES):
        pixels, steps = pictures.read_pixels(content, path, tensor)
        values, formula = pictures.from_pixels(pixels, path, model, pixel_range)
        say(f"{path}: {', '.join([*steps, formula])}")
        return values
    if content.startswith(b"\x93"):
        return read_npy(content, path)
    raise InputError(
        f"{path}: is not a .npy, .npz, PNG or JPEG file; give one, or name raw bytes .bin"
    )


def _in_model_order(
    given: Array | Sequence[Array] | Mapping[str, Array], tensors: Sequence[Tensor], source: str
) -> list[Array]:
    keys = array_files.tensor_keys(tensors)
    wanted = f"the model's inputs are {', '.join(map(quoted, keys))}"
    if isinstance(given, Mapping):
        unnamed = [f"arr_{position}" for position in range(len(keys))]
        for names in (
            keys,
            [tensor.name for tensor in tensors],
            unnamed,
            list(given)[: len(keys) == 1],
        ):
            if sorted(names) == sorted(given) and len(names) == len(keys):
                return [np.asarray(given[name]) for name in names]
        found = ", ".join(map(quoted, list(given)[:8])) or "nothing"
        raise InputError(f"{source}: holds {found}, but {wanted}; save one array under each name")
    arrays = [given] if isinstance(given, np.ndarray) else [np.asarray(values) for values in given]
    if len(arrays) != len(tensors):
        raise InputError(
            f"{source}: holds {len(arrays)} array(s), but {wanted}; give an .npz with one for each"
        )
    return arrays


def _check_range(codes: Array, tensor: Tensor, source: str) -> None:
    lowest, highest = tensor.limits
    if (outside := codes[(codes < lowest) | (codes > highest)]).size:
        raise InputError(
            f"{source}: holds {outside[0]}, but the codes of input {quoted(tensor.name)} "
            f"run from {lowest} to {highest}; clip them to that range"
        )


def _convert(values: Array, tensor: Tensor, match: Match, source: str, say: Say) -> Array:
    if values.dtype.kind != "f":
        if values.dtype == tensor.dtype:
            _check_range(values, tensor, source)
            return values
        floats = "" if tensor.is_float else ", or as floats to have them quantized"
        raise InputError(
            f"{source}: holds {values.dtype}, but input {quoted(tensor.name)} is {tensor.dtype}; "
            f"save it as {tensor.dtype}{floats}"
        )
    with np.errstate(over="ignore"):
        reals = values.astype(np.float32)
    if not np.isfinite(reals).all():
        raise InputError(f"{source}: holds NaN or infinity, which no code stands for; replace them")
    if tensor.is_float:
        if values.dtype != reals.dtype:
            say(f"{source}: {values.dtype} converted to float32")
        return reals
    if tensor.quantization is None or tensor.quantization.axis is not None:
        raise InputError(
            f"{source}: holds floats, but input {quoted(tensor.name)} has no single scale; "
            f"save it as {tensor.dtype}"
        )
    say(
        f"{source}: {values.dtype} quantized to {tensor.dtype} with scale {tensor.scale:g} and "
        f"zero point {tensor.zero_point}; "
        f"{_saturated(reals, tensor):,} of {reals.size:,} values saturated"
    )
    return quantize(reals, tensor, match)


def _split(values: Array, tensor: Tensor, source: str) -> list[Array]:
    stackable = tensor.shape[:1] == (1,)
    if values.shape == tensor.shape:
        return [values]
    if (
        stackable
        and values.size
        and values.ndim == len(tensor.shape)
        and values.shape[1:] == tensor.shape[1:]
    ):
        return [values[index : index + 1] for index in range(len(values))]
    several = ", with a longer first axis for several inferences" if stackable else ""
    raise InputError(
        f"{source}: has shape {show_shape(values.shape)}, but input {quoted(tensor.name)} is "
        f"{show_shape(tensor.shape)}; give it that shape{several}"
    )
