"""What `compile --explain` says of a plan."""

from typing import Any

from zeropoint.compiler.compile import Compiled
from zeropoint.compiler.estimate import estimate
from zeropoint.compiler.ir.printer import buffer_text, plan_text, step_text


def print_plan(compiled: Compiled) -> None:
    names = [layer.name for layer in compiled.program.model.graph.layers]
    for number, plan in enumerate(compiled.plans):
        print(f"Core segment {number}:\n" * (len(compiled.plans) > 1) + plan_text(plan, names))
    whole = estimate(compiled.program)
    print(
        "\nEach part is priced alone. With the loads that overlap earlier parts, the program takes "
        f"an estimated {whole.cycles:,} cycles, and moves {whole.bus_bytes:,} bytes."
    )


def plan_json(compiled: Compiled) -> list[dict[str, Any]]:
    return [
        {
            "segment": number,
            "layers": sorted({step.kernel.layer for step in cascade.steps}),
            "bands": cascade.bands,
            "estimated_cycles": round(cascade.cycles),
            "estimated_bus_bytes": round(cascade.bus_bytes),
            "steps": list(map(step_text, cascade.steps)),
            "buffers": list(map(buffer_text, cascade.buffers)),
        }
        for number, plan in enumerate(compiled.plans)
        for cascade in plan.cascades
    ]
