"""The kinds of file that --input and --config take."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.graphs import flat, random_codes, tensor
from zeropoint.api import Picture
from zeropoint.api.array_files import write_outputs
from zeropoint.api.config_file import load_config
from zeropoint.api.inputs import prepare_inputs
from zeropoint.errors import InputError
from zeropoint.isa.config import BASE, SMALL
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.sim import demo


def read(path, wanted):
    notes = []
    model = Model("m", "tflite", b"", Graph((wanted,), (wanted,), ()))
    batch = prepare_inputs(path, model, Match.TFLITE_MICRO, 0, notes.append)
    assert all(x.shape == wanted.shape and x.dtype == wanted.dtype for (x,) in batch)
    return [flat(x) for (x,) in batch], " ".join(notes)


def test_raw_bytes_are_whole_inputs(tmp_path):
    (path := tmp_path / "x.bin").write_bytes(bytes([1, 2, 255, 128]))
    values, note = read(path, tensor((1, 2)))
    assert values == [[1, 2], [-1, -128]]
    assert "2 raw int8" in note
    with pytest.raises(InputError, match="has 4 bytes, and one input"):
        read(path, tensor((1, 3)))


def test_floats_are_quantized_and_it_says_how(tmp_path):
    np.save(path := tmp_path / "x.npy", [[0.0, 1.0, -0.75, 99.0]])
    values, note = read(path, tensor((1, 4), 0.5, -3))
    assert values == [[-3, -1, -5, 127]]
    assert "scale 0.5 and zero point -3; 1 of 4 values saturated" in note


def test_byte_order_and_fortran_order_do_not_matter(tmp_path):
    np.save(path := tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)))
    assert read(path, tensor((2, 3), dtype=np.float32))[0] == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize(
    ("wanted", "expected", "phrase"),
    [
        (tensor((1, 2, 2, 3), zero_point=-128), [127, -128, -77] * 4, "code = pixel - 128"),
        (tensor((1, 2, 2, 1), dtype=np.uint8), [82] * 4, "grey"),
        (tensor((1, 3, 2, 2), dtype=np.float32), [1] * 4 + [0] * 4 + [0.2] * 4, "channels first"),
    ],
)
@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_pictures_are_fitted_to_the_input(tmp_path, name, wanted, expected, phrase):
    Image.new("RGB", (16, 8), (255, 0, 51)).save(path := tmp_path / name, quality=100)
    (values,), note = read(Picture(path, (0, 1)) if wanted.is_float else path, wanted)
    assert values == pytest.approx(expected, abs=0.01 if wanted.is_float else name == "x.jpg" and 2)
    assert phrase in note
    assert "resized from 16x8 to 2x2" in note


def test_a_16_bit_picture_keeps_its_shades(tmp_path):
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(path := tmp_path / "x.png")
    values, note = read(path, tensor((1, 2, 2, 1), dtype=np.uint8))
    assert (values, "16-bit samples cut to their upper 8 bits" in note) == ([[64] * 4], True)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.png"])
def test_damaged_input_files_are_read_or_refused(tmp_path, name):
    path, wanted, values = (
        tmp_path / name,
        tensor((1, 4, 4, 1), dtype=np.uint8),
        random_codes((1, 4, 4, 1), np.uint8),
    )
    {
        "x.npy": np.save,
        "x.npz": np.savez_compressed,
        "x.png": lambda p, v: Image.fromarray(v[0, :, :, 0]).save(p),
    }[name](path, values)
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        for content in (
            whole[:position],
            whole[:position] + b"9" + whole[position + 1 :],
            whole[:position] + b"\xff" + whole[position + 1 :],
        ):
            path.write_bytes(content)
            try:
                read(path, wanted)
            except InputError:
                refused += 1
    assert refused > len(whole)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_changes_the_sizes_that_it_names(tmp_path, encoding):
    (path := tmp_path / "mine.toml").write_bytes(
        'version = 1\r\nextends = "small"\r\nbus_bits = 64 # wider\r\n'.encode(encoding)
    )
    assert load_config(path) == replace(SMALL, bus_bits=64) != BASE


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("rows = ", "not valid TOML"),
        ("rows = 12", "rows must be a power of two, not 12"),
        ('rows = "8"', 'rows is "8"; give a whole number'),
        ("row = 8", 'unknown key "row"'),
        ("requant_lanes = 16", "requant_lanes must be between 2 and 8"),
        ('extends = "huge"', "give one of base, base-x2"),
        ("paired_products = 1", "give true or false"),
        ("depthwise_taps = 4", "between 1 and 3"),
        ("packed_constants = true", "without paired_products"),
        ("version = 2", "version 2"),
        ('version = "1"', "without quotes"),
    ],
)
def test_a_bad_config_file_names_its_fault(cli, text, phrase):
    Path("mine.toml").write_text(text)
    cli("verilog", "-o", "out", "--config", "mine.toml").assert_refused("mine.toml", phrase)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("pixels", "expected", "phrase"),
    [
        ([(0, 0), (0, 255), (0, 90), (0, 0)], [0, 255, 90, 0], "from its alpha channel"),
        ([(255, 0), (255, 255), (255, 90), (7, 0)], [0, 255, 90, 0], "from its alpha channel"),
        ([(200, 0), (100, 255), (255, 51), (9, 255)], [0, 100, 51, 9], "on black"),
        ([(200, 255), (100, 255), (0, 255), (9, 255)], [200, 100, 0, 9], "read as grey, code"),
    ],
)
@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_a_pictures_alpha_channel_counts(tmp_path, mode, pixels, expected, phrase):
    picture = Image.fromarray(np.uint8(pixels).reshape(2, 2, 2))
    picture.convert(mode).save(path := tmp_path / "x.png")
    (values,), note = read(path, tensor((1, 2, 2, 1), dtype=np.uint8))
    assert values == expected
    assert phrase in note


def test_an_output_is_written_as_its_name_says(cli):
    np.save("x.npy", random_codes((3, 28, 28, 1)))
    for name in ("y.npy", "y.bin", "y.RAW", "y.csv", "y.out"):
        assert cli("golden", demo.MODEL, "--input", "x.npy", "--output", name).status == 0
    y = np.load("y.npy")
    assert Path("y.bin").read_bytes() == Path("y.RAW").read_bytes() == y.tobytes()
    assert Path("y.csv").read_text().splitlines() == [",".join(map(str, row)) for row in y]
    assert Path("y.out").read_bytes() == Path("y.npy").read_bytes()


def test_floats_in_a_csv_keep_every_bit(tmp_path):
    values = np.float32([[1 / 3, -1e-20, 16777215]])
    write_outputs(path := tmp_path / "y.csv", [tensor((1, 3), dtype=np.float32)], [values])
    assert np.loadtxt(path, np.float32, delimiter=",").tobytes() == values.tobytes()


def test_a_config_file_sets_the_options_and_names_a_config_in_any_case(tmp_path):
    lines = 'extends = "BASE"', "paired_products = true", "packed_constants = true"
    lines += "depthwise_taps = 3", "requant_lanes = 8", "weight_bytes = 65536"
    (path := tmp_path / "own.toml").write_text("\n".join(lines))
    assert load_config(path) == load_config("Base-X2") != load_config("base")
