"""Golden over a whole data set, one inference at a time."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zeropoint.api.accuracy.classes import Classes, Labels
from zeropoint.api.accuracy.float_model import FloatModel
from zeropoint.api.accuracy.reference import NoiseRow, Reference
from zeropoint.api.inputs import DataSet, Inputs
from zeropoint.api.models import PathLike, golden_match
from zeropoint.errors import naming_model
from zeropoint.formats.editing import Edits
from zeropoint.golden.network import Inference, infer
from zeropoint.golden.rules import inexact_reasons
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array
from zeropoint.progress import Progress, Say, quiet
from zeropoint.sim.against_runtime import Oracle, RuntimeComparison, RuntimeVerdict

_NOTABLE_FALL_DB = 6.0  # the noise has doubled


@dataclass(frozen=True)
class Evaluation:
    """A figure is None without the labels, the reference or the runtime that it needs."""

    inferences: int
    accuracy: float | None = None  # top-1, from 0 to 1
    reference_accuracy: float | None = None
    agreement: float | None = None  # the share of top classes that are the reference's
    snr_db: float | None = None  # of the outputs
    layers: list[NoiseRow] = field(default_factory=list)
    runtime: RuntimeVerdict | None = None

    @property
    def worst_layer(self) -> NoiseRow | None:
        """The layer at which the signal-to-noise ratio falls most, if that is by 6 dB or more."""
        notable = (row for row in self.layers if (row.fall_db or 0) >= _NOTABLE_FALL_DB)
        return max(notable, key=lambda row: row.fall_db or 0, default=None)


@dataclass(frozen=True)
class _GoldenPromise:
    model: Model
    match: Match
    inexact: tuple[Inexact, ...]


def evaluate(
    model: Model,
    inputs: Inputs = None,
    *,
    labels: Labels | None = None,
    reference: PathLike | None = None,
    against_runtime: bool = False,
    match: str | None = None,
    seed: int = 0,
    reset_state: bool = False,
    say: Say = quiet,
    progress: Progress = quiet,
) -> Evaluation:
    """Hold golden against labels, a float model or the real runtime. Files are read in pieces."""
    rule = golden_match(model, match)
    data = DataSet(inputs, model, rule, seed, say)
    floats = open_reference(reference, model)
    return evaluate_data(model, rule, data, labels, floats, against_runtime, reset_state, progress)


def open_reference(path: PathLike | None, model: Model) -> FloatModel | None:
    """Its free axes get the sizes of the model's inputs."""
    shapes = [tensor.shape for tensor in model.graph.inputs]
    edits = Edits(measure=lambda ports: shapes if len(ports) == len(shapes) else None)
    return None if path is None else FloatModel(Path(path), edits)


def evaluate_data(
    model: Model,
    match: Match,
    data: DataSet,
    labels: Labels | None = None,
    floats: FloatModel | None = None,
    against_runtime: bool = False,
    reset_state: bool = False,
    progress: Progress = quiet,
    on_inference: Callable[[Inference], None] = quiet,
) -> Evaluation:
    graph, classes, hits = model.graph, Classes(model), Counter[str]()
    wanted = None if labels is None else classes.read_labels(labels, len(data))

    def tally(key: str, first: Array | None, second: Array | None) -> None:
        if first is not None and second is not None:
            hits[key] += int(np.count_nonzero(first == second))
            hits[f"all {key}"] += first.size

    with ExitStack() as resources, naming_model(model.name):
        reference = floats and resources.enter_context(closing(Reference(model, floats)))
        oracle = comparison = None
        if against_runtime:
            promise = _GoldenPromise(model, match, tuple(inexact_reasons(model, match)))
            oracle = resources.enter_context(closing(Oracle(promise)))
            comparison = RuntimeComparison(promise)
        state: list[Array] = []
        for number, sample in enumerate(data):
            if reference:
                reference.ask(sample)
            if oracle:
                oracle.ask(sample.inputs + state)
            run = infer(graph, sample.inputs + state, match)
            state = [] if reset_state else [run.values[each.after] for each in graph.states]
            if oracle and comparison:
                comparison.add(run.values, oracle.answer(), run.outputs)
            scores = reference.add(run.values) if reference else None
            if classes.exist and (reference or wanted is not None):
                ours, label = (
                    classes.top(run.outputs[0]),
                    None if wanted is None else wanted[number],
                )
                theirs = None if scores is None else classes.top(scores)
                tally("accuracy", ours, label)
                tally("reference_accuracy", theirs, label)
                tally("agreement", ours, theirs)
            on_inference(run)
            progress(number + 1, len(data))
    accuracy, reference_accuracy, agreement = (
        hits[key] / hits[f"all {key}"] if key in hits else None
        for key in ("accuracy", "reference_accuracy", "agreement")
    )
    return Evaluation(
        len(data),
        accuracy,
        reference_accuracy,
        agreement,
        reference.snr_db if reference else None,
        reference.rows() if reference else [],
        comparison.verdict() if comparison else None,
    )
