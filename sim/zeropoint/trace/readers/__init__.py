"""One reader for each kind of trace. The kind is told by the content."""

from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.files.reading import check_readable
from zeropoint.trace.readers import analysers, litescope, memory_dump, plain, text
from zeropoint.trace.readers.source import Radix, Source, without_collector
from zeropoint.trace.readers.waveform import Waveform, is_waveform

_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive, as .xlsx and .ila files are; export it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x93NUMPY": "a NumPy array; give the trace first, and the array as --expected or --input",
    b"GHDLwave": "a GHW waveform; write VCD or FST",
}


def open_trace(path: Path, radix: Radix | None = None, data: str | None = None) -> Source:
    """`radix` is for the values of a text file that does not state its own.

    Of a log with lines of several streams, those with the signal `data` are read.
    """
    check_readable(path, "trace")
    with path.open("rb") as file:
        start = file.read(4096)
    for signature, what in _OTHER_FILES.items():
        if start.startswith(signature):
            raise InputError(f"{path}: is {what}")
    if is_waveform(path, start):
        return Waveform(path)
    document = text.read_document(path)
    with without_collector():
        return (
            analysers.read_ila(document, radix)
            or analysers.read_signaltap(document, radix)
            or litescope.read_csv(document, radix)
            or memory_dump.read_memory_dump(document, radix)
            or plain.read_plain(document, radix, data)
        )
