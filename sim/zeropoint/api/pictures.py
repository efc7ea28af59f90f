"""A PNG or JPEG picture as a model's input."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.errors import InputError
from zeropoint.formats.wiring import Port
from zeropoint.model.tensor import Array, Shape, Tensor, show_shape

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_MODES = {1: ("L", "grey"), 3: ("RGB", "RGB")}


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
    """The input's shape with the picture's own size. None leaves the fault to `read_picture`."""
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


def read_picture(content: bytes, path: Path, tensor: Tensor) -> tuple[Array, str]:
    """The input, and a sentence that says how it was made."""
    from PIL import Image, ImageOps

    height, width, channels, channels_first = _layout(tensor, path)
    mode, colours = _MODES[channels]
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            stored = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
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
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"{path}: the picture is cut off or damaged; save it again") from None

    pixels = np.asarray(resized).reshape(height, width, channels)
    pixels = (pixels.transpose(2, 0, 1) if channels_first else pixels).reshape(tensor.shape)
    if tensor.is_float:
        values, rule = pixels.astype(np.float32) / 255, "value = pixel / 255"
    elif tensor.is_signed:
        values, rule = (pixels.astype(np.int16) - 128).astype(np.int8), "code = pixel - 128"
    else:
        values, rule = pixels, "code = pixel"
    steps = [f"read as {colours}", *alpha]
    if picture.size != (width, height):
        steps.append(
            f"resized from {picture.width}x{picture.height} to {width}x{height} (bilinear)"
        )
    steps += ["channels first"] * (channels_first and channels > 1)
    return values, f"{path}: {', '.join([*steps, rule])}"
