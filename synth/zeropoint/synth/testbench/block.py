"""A block's testbench: one layer of a model as its input streams, and golden's output."""

from collections.abc import Sequence

from zeropoint.model.tensor import Array
from zeropoint.program.program import Program
from zeropoint.synth.designs import Design
from zeropoint.synth.testbench.frame import Vector, bench_files, fill
from zeropoint.synth.testbench.layer_beats import layer_beats

PATIENCE = 200  # cycles without a beat, after which nothing is left inside

# For each of a block's streams: the beats that it carries, and the stage whose values are in them.
_MAC_INPUTS = {"s_axis_windows": ("windows", None), "s_axis_weights": ("weights", None)}
_STREAMS: dict[str, dict[str, tuple[str, str | None]]] = {
    "mac": _MAC_INPUTS | {"s_axis_biases": ("channels", None), "m_axis": ("channels", "acc")},
    "requant": {"s_axis": ("channels", "acc"), "m_axis": ("channels", "requant")},
    "relu": {"s_axis": ("channels", "requant"), "m_axis": ("channels", "relu")},
    "pool": {"s_axis": ("channels", "relu"), "m_axis": ("pooled", "pool")},
    "pipeline": _MAC_INPUTS | {"s_axis_channels": ("channels", None), "m_axis": ("pooled", "pool")},
}


def block_testbench(design: Design, program: Program, tensors: Sequence[Array]) -> dict[str, str]:
    assert design.block is not None
    beats = layer_beats(design, program, tensors)
    ports = {port.name: port for port in design.ports()}
    vectors = []
    for stream, (kind, stage) in _STREAMS[design.block].items():
        port = ports[f"{stream}_tdata"]
        carried = {field.name for field in port.fields}
        payload = "accumulators" if stage == "acc" else "codes"
        words = [
            port.pack(
                {name: value for name, value in beat.items() if name in carried}
                | ({payload: beat[stage]} if stage else {})
            )
            for beat in beats[kind]
        ]
        vectors.append(Vector(stream if port.is_input else "expected", port.width, words))
    *sent, expected = vectors
    senders = [fill("sender.v", stream=vector.name, beats=len(vector.values)) for vector in sent]
    body = fill(
        "block.v",
        senders="\n\n".join(senders) + "\n",
        beats=len(expected.values),
        patience=PATIENCE,
        top_bit=expected.width - 1,
        moving=" || ".join(f"{vector.name}_tvalid && {vector.name}_tready" for vector in sent),
    )
    return bench_files(design, vectors, body)
