"""The test plan: each feature, the tests that aim at it, and the bins that show it was reached."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from zeropoint.isa.commands import Buffer, Region, ResultType, WeightSource
from zeropoint.isa.config import CONFIGS, Config
from zeropoint.isa.modes import MacMode
from zeropoint.isa.registers import Activity, ErrorCode
from zeropoint.model.functions import CURVES
from zeropoint.model.match import Match
from zeropoint.regress import fusion_bins, plan_bins
from zeropoint.regress.disturbances import Disturbance
from zeropoint.regress.sampling import ENDED_WELL, MOSTLY_UNSATURATED, RUN_FLAGS
from zeropoint.sim.protocol import Channel

OPERATORS = (
    *("conv", "depthwise conv", "grouped conv", "dense", "ReLU", "requantize"),
    *("2x2 max pool", "max pool", "average pool", "mean", "add", "subtract", "multiply"),
    *CURVES.values(),
    *("pad", "slice", "concatenate", "transpose"),
)
_ARITHMETIC = (
    *("function", "extremum", "sum", "squareddifference", "matmul"),
    *("lookup", "broadcast", "computed weights"),
)
_TYPES = ("int8", "uint8")
_FILLS = ("full", "one lane", "all but one lane")
_BURSTS = ("1 beat", "2 to 15 beats", "16 beats", "cut at 4 KiB", "8 in flight")
_SHAPES = ("one byte", "rows", "planes", "backward")
_FLOW = ("back to back", "input pauses", "output waits")
_PAIRS = (
    *("none", "all whole", "an odd length", "padding inside"),
    *("an extreme zero point", "a sum across tiles"),
)
_FRAMES = ("valid", "padded", "bypass")


@dataclass(frozen=True)
class Feature:
    """`tests` are files under tests/, each with the start of a test's name. A bin is group/name."""

    name: str
    kinds: tuple[str, ...]  # of random case
    tests: tuple[str, ...]
    sampled_from: str
    groups: Mapping[str, Iterable[str]]

    @property
    def bins(self) -> list[str]:
        return [f"{group}/{name}" for group, names in self.groups.items() for name in names]


def _option_bins(configs: list[Config]) -> dict[str, Iterable[str]]:
    groups: dict[str, Iterable[str]] = {}
    modes = []
    if any(config.paired_products for config in configs):
        groups["pairs"] = _PAIRS
        modes.append("paired")
    if ages := range(1, max(config.depthwise_taps for config in configs)):
        groups["history"] = [f"{age} deep, {way}" for age in ages for way in ("across", "down")]
        modes.append("history")
    if any(config.packed_constants for config in configs):
        groups |= dict.fromkeys(("packed", "not packed"), ("WEIGHTS", "RECORDS"))
    return groups | {"mac block": modes}


def features(
    configs: Iterable[Config] = CONFIGS.values(), matches: Iterable[Match] = Match
) -> list[Feature]:
    """Without the bins of the configs and rules that a run was told to leave out."""
    rules, configs = [match.value for match in matches], list(configs)
    names = [name for name, config in CONFIGS.items() if config in configs]
    ties = [
        f"{place}, {sign}"
        for place in ("on", "just inside", "just outside")
        for sign in ("positive", "negative")
    ]
    regions = [f"of {region.name}" for region in Region]
    inferences = [name.partition("/")[2] for name in (ENDED_WELL, MOSTLY_UNSATURATED)]
    every = [
        Feature(
            "Every config, in every rule",
            ("layer", "network"),
            ("sim/test_corpus.py::test_other_configs",),
            "the `CONFIG` register",
            {"inferences": inferences} | {f"config {name}": rules for name in names},
        ),
        Feature(
            "Convolutions, pools, elementwise operators and moves, in every rule",
            ("layer", "network"),
            (
                "sim/test_networks.py::test_a_few_random_networks",
                "sim/test_pitfalls.py::test_golden",
            ),
            "the layers whose beats were compared",
            dict.fromkeys(OPERATORS, rules),
        ),
        Feature(
            "Resizing, transposed convolution and gathering",
            ("resampling",),
            ("sim/test_resampling.py::test_",),
            "the layers whose beats were compared",
            dict.fromkeys(("gather", "transposedconv"), rules)
            | {"bilinear": [rule for rule in rules if rule != Match.STABLEHLO]},
        ),
        Feature(
            "Rounding at ties",
            ("ties",),
            ("hw/test_blocks.py::test_requantizer_follows_each_rule",),
            "the `acc` probe",
            {f"ties, {rule}": ties for rule in rules},
        ),
        Feature(
            "Saturation, wrapping and activations",
            ("saturation",),
            ("hw/test_blocks.py::test_relu_clamps", "hw/test_blocks.py::test_mac_subtracts"),
            "the `acc`, `requant` and `relu` probes",
            {
                "accumulators": ("zero", "more than 24 bits", "wrapped"),
                "saturation": [f"{end} {t}" for end in ("lowest", "highest") for t in _TYPES],
                "activation": [f"{way} {t}" for way in ("raised", "lowered") for t in _TYPES],
            },
        ),
        Feature(
            "Tiles and their boundaries",
            ("boundary", "network"),
            ("compiler/test_tiling.py::test_tiled_layers",),
            "the commands before `COMMAND_INDEX`",
            {
                "tiles": [
                    *MacMode.__members__,
                    *(f"weights from {source.name}" for source in WeightSource),
                    *RUN_FLAGS,
                ],
                "operand types": [f"{x} by {w}" for x in _TYPES for w in _TYPES],
                "last group of rows": _FILLS,
                "last group of lanes": _FILLS,
                "last beat of a sum": _FILLS,
                "tile edges": ("padding above", "padding on the left", "one pixel", "widest pool"),
            },
        ),
        Feature(
            "Cascades, phases and partial sums",
            ("cascade",),
            ("compiler/test_cascades.py::test_", "compiler/test_cliffs.py::test_"),
            "the plans of the programs that were compared",
            {"cascades": plan_bins.CASCADES, "tilings": plan_bins.TILINGS},
        ),
        Feature(
            "Paired products, depthwise taps and packed constants",
            ("options", "block"),
            ("hw/test_options.py::test_", "compiler/test_walks.py::test_"),
            "the commands before `COMMAND_INDEX`, and the block's streams",
            _option_bins(configs),
        ),
        Feature(
            "Fused layers, overlapped tiles, the side port and the second cycle",
            ("fusion", "cascade"),
            ("hw/test_fusion.py::test_", "compiler/test_fused_layers.py::test_"),
            "the commands, and golden's operands, of the programs that were compared",
            fusion_bins.groups(configs),
        ),
        Feature(
            "Functions, look-ups, extrema, sums, broadcasts and computed weights",
            ("arithmetic",),
            ("sim/test_arithmetic.py::test_",),
            "the layers whose beats were compared",
            dict.fromkeys(_ARITHMETIC, rules),
        ),
        Feature(
            "Work that the compiler removes",
            ("pruned", "folded"),
            ("compiler/test_pruning.py::test_", "compiler/test_folding.py::test_"),
            "the schedule of the beats that were compared",
            {
                "dropped channels": ("constant", "unread"),
                "folded": ("pad", "slice", "concatenate", "transpose"),
            },
        ),
        Feature(
            "Results of 16 and 32 bits",
            ("wide",),
            ("hw/test_commands.py::test_runs_give", "compiler/test_wide.py::test_"),
            "the commands before `COMMAND_INDEX`",
            {"results": list(ResultType.__members__)},
        ),
        Feature(
            "Strided copies",
            ("copies",),
            ("hw/test_core.py::test_strided_copies",),
            "the commands before `COMMAND_INDEX`",
            {
                "loads": [*regions, *_SHAPES],
                "stores": [*regions[Region.OUTPUT.value :], *_SHAPES],
                "buffers": [f"{part}{b.name}" for b in Buffer for part in ("", "last byte of ")],
            },
        ),
        Feature(
            "Bursts and their boundaries",
            ("copies",),
            ("hw/test_core.py::test_strided_copies",),
            "`m_axi`",
            {
                "read bursts": (*_BURSTS, "first page", "last page"),
                "write bursts": (*_BURSTS, "first page", "last page"),
                "write strobes": ("whole word", "start", "middle", "end"),
            },
        ),
        Feature(
            "Stalls and latency",
            ("layer", "network", "copies"),
            ("hw/test_core.py::test_a_network_is_right_under_stalls",),
            "`m_axi` and the counters",
            {
                # The core is always ready for a write's response.
                "bus stalls": [f"{c.name} waits" for c in Channel if c != Channel.B],
                "memory latency": ("2", "3 to 99", "100 or more"),
                "array": [activity.value for activity in Activity],
            },
        ),
        Feature(
            "Errors and corrupt programs",
            ("corrupt",),
            ("hw/test_core.py::test_a_bad_image_stops", "hw/test_core.py::test_a_bus_error_stops"),
            "the `STATUS` register",
            {
                "STATUS.error": list(ErrorCode.__members__),
                "corrupt programs": ("an error", "a time-out", "still a program"),
            },
        ),
        Feature(
            "A model's state, and segments",
            ("streaming",),
            ("sim/test_state.py::test_stacked_inputs", "sim/test_segments.py::test_both_harnesses"),
            "the probe and the outputs of a sequence of inferences",
            {"streaming": ("a state", "a reset of a state", "several core segments")},
        ),
        Feature(
            "Nothing on chip survives an inference",
            ("sequence", "corrupt", "layer"),
            (
                "hw/test_core.py::test_a_reset_in_mid_run",
                "sim/test_regress.py::test_1000_inferences_of_mixed_models",
            ),
            "`m_axi`, `probe_events` and the inference that follows",
            {
                "resets": ("reads in flight", "writes in flight", "array at work"),
                "an inference after": [
                    *("power-on", "the same model", "another model", "a corrupt program"),
                    *(disturbance.value for disturbance in Disturbance),
                ],
            },
        ),
        Feature(
            "Registers",
            ("registers",),
            ("hw/test_core.py::test_an_access_that_no_register_allows",),
            "the responses on `s_axi`",
            {
                "registers": [
                    *(f"{a}{b}" for a in ("", "refused ") for b in ("read", "write", "byte write")),
                    "refused while busy",
                ]
            },
        ),
        Feature(
            "Each block alone",
            ("block",),
            ("hw/test_blocks.py::test_",),
            "the block's streams",
            {
                "mac block": ("dot", "lanes", "maximum", *_FLOW),
                "requant block": (*rules, *_FLOW),
                "relu block": (*_TYPES, *_FLOW),
                "pool block": (*_FRAMES, *_FLOW),
                "pipeline block": (*_FRAMES, *_FLOW),
            },
        ),
    ]
    return [feature for feature in every if feature.bins]
