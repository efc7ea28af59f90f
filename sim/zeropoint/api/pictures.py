"""A PNG or JPEG picture as a model's input."""

import io
import math
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.errors import InputError
from zeropoint.formats.wiring import Port
from zeropoint.golden.floats import dequantize
from zeropoint.model.model import Model
from zeropoint.model.passes.calibration import input_codes, is_symmetric
from zeropoint.model.tensor import Array, Shape, Tensor, code_range, show_shape

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_MODES = {1: ("L", "grey"), 3: ("RGB", "RGB")}
_PNG_DEPTH = 24  # the byte that has a sample's bits


@dataclass(frozen=True)
class Picture:
    """A PNG or JPEG file, with the real values that its black and its white stand for."""

    path: str | os.PathLike[str]
    pixel_range: tuple[float, float]

    def __post_init__(self) -> None:
        black, white = self.pixel_range
        if not (math.isfinite(black - white) and black != white):
            raise InputError(
                f"the pixel range {black:g},{white:g} is none; give two different numbers"
            )

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def _layout(tensor: Tensor, path: Path) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    shape = tensor.shape[1:] if len(tensor.shape) > 2 and tensor.shape[0] == 1 else tensor.shape
    if len(shape) == 2 and min(shape) > 1:
        return shape[0], shape[1], 1, False
    if len(shape) == 3 and shape[2] in _MODES:
        return shape[0], shape[1], shape[2], False
    if len(shape) == 3 and shape[0] in _MODES:
        return shape[1], shape[2], shape[0], True
    raise InputError(
        f"{path}: is a picture, but the model's input of shape {show_shape(tensor.shape)} is no "
        "grey or RGB image; give a .npy file"
    )


def measure_picture(content: bytes, port: Port) -> list[Shape] | None:
    """The input's shape with the picture's own size. None leaves the fault to `read_pixels`."""
    from PIL import Image, ImageOps

    axes = [axis for axis in port.free_axes if axis]
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            picture = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
            sizes = dict(zip(axes, ImageOps.exif_transpose(picture).size[::-1], strict=True))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Warning):
        return None
    return [tuple(sizes.get(axis, size) for axis, size in enumerate(port.shape))]


def _without_alpha(picture: Any) -> tuple[Any, list[str]]:
    """The picture as it shows, and what was done to it."""
    from PIL import Image

    if not picture.has_transparency_data:
        return picture, []
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return picture, []
    visible = np.asarray(picture)[np.asarray(alpha) > 0, :3]
    if (visible == visible[:1]).all():
        return alpha, ["from its alpha channel, as all that shows has one colour"]
    black = Image.new("RGBA", picture.size, "black")
    return Image.alpha_composite(black, picture), ["on black where it is transparent"]


def from_pixels(
    pixels: Array, path: Path, model: Model, pixel_range: tuple[float, float] | None
) -> tuple[Array, str]:
    """The input's values, and their formula. Without a range the 256 shades are its 256 codes."""
    if pixel_range:
        black, white = pixel_range
        reals = (black + pixels * ((white - black) / 255)).astype(np.float32)
        return reals, f"black is {black:g} and white is {white:g}"
    graph, source = model.graph, model.graph.inputs[0]
    remedy = "give the values of black and white, as in --pixel-range 0,1"
    coded = input_codes(graph, source)
    if coded is None and source.is_float:
        raise InputError(
            f"{path}: the model does not quantize its input as it comes, so it does not show "
            f"what range of pixels it takes; {remedy}"
        )
    if coded and model.format != "layer" and is_symmetric(graph, coded):  # no data calibrated that
        reach = 127 * coded.scale
        raise InputError(
            f"{path}: the model's activations are all symmetric, so it does not show if its "
            f"pixels start at 0 or at {-reach:.3g}; {remedy}"
        )
    coded = coded or source
    codes = (pixels.astype(np.int16) - 128 * coded.is_signed).astype(coded.dtype)
    formula = "code = pixel" + " - 128" * coded.is_signed
    if not source.is_float:
        return codes, formula
    black, white = dequantize(np.array(code_range(coded.dtype)), coded).tolist()
    formula = f"black is {black:.4g} and white is {white:.4g}, as the model was calibrated"
    return dequantize(codes, coded), formula


def read_pixels(content: bytes, path: Path, tensor: Tensor) -> tuple[Array, list[str]]:
    """Shades from 0 to 255 in the tensor's shape, and each step that made them."""
    from PIL import ExifTags, Image, ImageOps

    height, width, channels, channels_first = _layout(tensor, path)
    mode, colours = _MODES[channels]
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            stored = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
            is_turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
            picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            picture, alpha = _without_alpha(picture)
            resized = picture.convert(mode).resize((width, height), Image.Resampling.BILINEAR)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        found = re.sub(r"\D*(\d+).*", r"\1", str(error))
        raise InputError(
            f"{path}: has too many pixels, {int(found):,} where the limit is "
            f"{Image.MAX_IMAGE_PIXELS:,}; scale it down to {width}x{height}"
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        why = "is cut off" if "truncated" in str(error).lower() else "cannot be decoded"
        raise InputError(f"{path}: the picture {why}; save it again as an 8-bit PNG") from None

    if (height, width) == (1, 1) != picture.size:
        raise InputError(
            f"{path}: is a picture, and the model's input has one pixel; "
            "if its size is free, give it with --shape where the model is read"
        )
    pixels = np.asarray(resized).reshape(height, width, channels)
    pixels = (pixels.transpose(2, 0, 1) if channels_first else pixels).reshape(tensor.shape)
    is_deep = stored.format == "PNG" and content[_PNG_DEPTH] == 16
    steps = [f"read as {colours}", *["16-bit samples cut to their upper 8 bits"] * is_deep, *alpha]
    steps += ["turned as its EXIF tag says"] * is_turned
    if picture.size != (width, height):
        steps.append(
            f"resized from {picture.width}x{picture.height} to {width}x{height} (bilinear)"
        )
    steps += ["channels first"] * (channels_first and channels > 1)
    return pixels, steps
