from dataclasses import replace

import numpy as np

from zeropoint import api
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.simulation import print_simulation, print_verdict, simulation_json
from zeropoint.sim import demo


@options.command("demo")
@options.config
@options.match
@options.as_json
def command(config: str | None, match: str | None, as_json: bool) -> int:
    """Classify 100 handwritten digits on the RTL."""
    model = replace(api.load_model(demo.MODEL), name="The demo's digit classifier")
    program = api.compile_model(model, config=config or "base", match=match)
    with np.load(demo.DIGITS) as digits:
        codes, labels = (digits["pixels"].astype(np.int16) - 128).astype(np.int8), digits["labels"]
    with showing_progress("simulating") as progress:
        result = api.simulate(program, codes, say=say, progress=progress)
    right = int((result.outputs[0].argmax(1) == labels).sum())
    accuracy = right / len(labels)
    if as_json:
        fields = simulation_json(result, program, "native")
        print_json(result.ok, **fields, accuracy=accuracy)
    else:
        print_simulation(result, program, "native")
        score = f"{right} of {len(labels)} MNIST digits ({accuracy:.0%})"
        print(f"Accuracy from the RTL's outputs: {score}")
        print_verdict(result)
    return int(not result.ok)
