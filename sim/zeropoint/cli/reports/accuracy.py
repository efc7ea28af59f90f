"""Accuracy, agreement with the float model, and the noise at each layer."""

from dataclasses import asdict
from typing import Any

from zeropoint.api.accuracy.evaluation import Evaluation
from zeropoint.cli.display import print_table
from zeropoint.cli.reports.simulation import short_name
from zeropoint.errors import quoted

_DB_FOR_EACH_MARK = 2
_LONGEST_BAR = 25


def accuracy_json(result: Evaluation) -> dict[str, Any]:
    keys = ("accuracy", "reference_accuracy", "agreement", "snr_db")
    fields = {key: getattr(result, key) for key in keys if getattr(result, key) is not None}
    if result.snr_db is not None:
        fields["noise"] = list(map(asdict, result.layers))
        fields["worst_layer"] = result.worst_layer and result.worst_layer.name
    return fields


def print_noise(result: Evaluation) -> None:
    rows, worst = [], result.worst_layer
    for row in result.layers:
        title = row.layer, short_name(row.name), row.op
        if row.snr_db is None:
            rows.append((*title, "-", "not in the float model"))
        else:
            bar = "#" * min(round(row.snr_db / _DB_FOR_EACH_MARK), _LONGEST_BAR)
            mark = f" <- falls by {row.fall_db:.1f} dB" if row is worst else ""
            rows.append((*title, f"{row.snr_db:.1f}", (bar + mark).lstrip()))
    if rows:
        print("\nSignal-to-noise ratio against the float model, with all errors so far:\n")
        print_table((">#", "layer", "op", ">dB", ""), rows)
        print()


def print_accuracy(result: Evaluation) -> None:
    if result.accuracy is not None:
        theirs = result.reference_accuracy
        floats = "" if theirs is None else f"; the float model's is {theirs:.2%}"
        print(f"Top-1 accuracy: {result.accuracy:.2%}{floats}")
    if result.agreement is not None:
        print(f"Top classes that are the float model's: {result.agreement:.2%}")
    if result.snr_db is not None:
        print(f"Signal-to-noise ratio of the outputs: {result.snr_db:.1f} dB")
    if worst := result.worst_layer:
        print(
            f"It falls most at layer {worst.layer} ({quoted(short_name(worst.name))}): "
            f"by {worst.fall_db:.1f} dB, to {worst.snr_db:.1f}"
        )
