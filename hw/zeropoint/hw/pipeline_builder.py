"""A builder of register pipelines."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Signal, Value

from zeropoint.hw.parts import wire


class PipelineBuilder:
    """A builder that adds a pipeline to a module, one register stage at a time.

    `step(a=...)` registers its values as the next stage. `builder.a` is that value in the
    current stage: one from an earlier stage is delayed as far as needed. Only `valid` has a
    reset. With `advance` the whole pipeline holds while that signal is low.

    After `skip_bubbles()` a stage loads only valid beats. Where those are rare, the logic then
    rests in between, in an FPGA and in a simulator.
    """

    def __init__(
        self, m: Module, advance: Value | None = None, prefix: str = "", **inputs: Any
    ) -> None:
        """`prefix` keeps its names apart from those of another pipeline in the module."""
        self._m, self._prefix = m, prefix
        self._advance = advance
        self._values: dict[str, tuple[Any, int]] = {}
        self._valid: dict[int, Value] = {}
        self._enables: dict[int, Value] = {}
        self._loads: Callable[[int], Value] | None = None
        self._skips_from = 0
        self.depth = 0
        self.add(**inputs)

    def skip_bubbles(self, loads: Callable[[int], Value] | None = None) -> None:
        """From the current stage on. With no `valid` of its own, it follows another's `loads`."""
        self._loads, self._skips_from = loads or self.loads, self.depth

    def _valid_at(self, depth: int) -> Value:
        if depth not in self._valid:
            self._valid[depth] = self._register("valid", self._valid_at(depth - 1), depth)
        return self._valid[depth]

    @property
    def valid(self) -> Value:
        return self._valid_at(self.depth)

    def add(self, **values: Any) -> None:
        """Add values that are already in step with the current stage."""
        if "valid" in values:
            self._valid[self.depth] = values.pop("valid")
        self._values.update({name: (value, self.depth) for name, value in values.items()})

    def add_next(self, **values: Any) -> None:
        """Add values that will be in step with the next stage, such as a RAM's output."""
        self._values.update({name: (value, self.depth + 1) for name, value in values.items()})

    def step(self, **values: Any) -> None:
        self.depth += 1
        self.add(**{name: self._register(name, v, self.depth) for name, v in values.items()})

    def wait(self, steps: int) -> None:
        assert steps >= 0, "a pipeline cannot go back"
        self.depth += steps

    def __getattr__(self, name: str) -> Any:
        if name not in self._values:
            raise AttributeError(f"no pipeline value is named {name}")
        value, depth = self._values[name]
        assert depth <= self.depth, f"{name} has not arrived yet"
        for stage in range(depth + 1, self.depth + 1):
            value = self._register(name, value, stage)
        self._values[name] = (value, self.depth)
        return value

    def wire(self, name: str, value: Value) -> Signal:
        return wire(self._m, self._name(name, self.depth), value)

    def _name(self, name: str, stage: int) -> str:
        return f"{self._prefix}{name}_s{stage}"

    def _register(self, name: str, value: Any, stage: int) -> Any:
        # A delay made on first use inside `m.If` would silently get that condition as its enable.
        assert self._m.d._depth == 0, f"read {name} before the conditional block that uses it"
        if isinstance(value, list):
            stem = name + "_" * name[-1].isdigit()
            return [self._register(f"{stem}{i}", item, stage) for i, item in enumerate(value)]
        if not len(Value.cast(value)):
            return value
        register = Signal(value.shape(), name=self._name(name, stage), reset_less=name != "valid")
        enable = self._advance
        if self._loads and name != "valid" and stage > self._skips_from:
            enable = self._loads(stage)
        if enable is None:
            self._m.d.sync += register.eq(value)
        else:
            with self._m.If(enable):
                self._m.d.sync += register.eq(value)
        return register

    def loads(self, stage: int) -> Value:
        """Whether that stage takes a beat in this cycle."""
        if stage not in self._enables:
            valid = self._valid_at(stage - 1)
            stalls = self._advance is not None
            self._enables[stage] = (
                wire(self._m, self._name("load", stage), valid & self._advance) if stalls else valid
            )
        return self._enables[stage]
