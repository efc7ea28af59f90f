PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8

# The parts of test-long. The last is all that the others leave, so that no test is in none.
LONG_proofs := tests/formal
LONG_mutation := tests/mutation
LONG_frameworks := tests/golden tests/model tests/compiler
LONG_simulation := tests/sim tests/hw
LONG_synthesis := tests/synth
LONG_soc := tests/soc
PARTS := proofs mutation frameworks simulation synthesis soc
LONG_tools := $(addprefix --ignore=,$(foreach part,$(PARTS),$(LONG_$(part))))
LONG_PARTS := $(addprefix test-long-,$(PARTS) tools)
ORACLES := $(foreach name,tensorflow torch tosa,$(VENV)/oracles/$(name)/.done)

.NOTPARALLEL:
.PHONY: demo test test-ci test-long $(LONG_PARTS) mutate prove lint docs clean

demo: $(VENV)/.base
	$(BIN)/zeropoint demo

# Needs only what it installs.
test: $(VENV)/.test
	$(PYTEST)

# These two also need ZEROPOINT_CORPUS; see docs/development.md.
test-ci: test $(VENV)/.quantize
	$(PYTEST) -m "ci and not long"

test-long: $(LONG_PARTS)

test-long-frameworks test-long-simulation: $(ORACLES)

$(LONG_PARTS): test-long-%: $(VENV)/.long
	ZEROPOINT_ORACLES=$(abspath $(VENV))/oracles $(PYTEST) -m long $(LONG_$*) $(OPTIONS)

# Both are part of test-long; see docs/mutation-and-proofs.md.
mutate: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m mutation $(OPTIONS)

prove: test-long-proofs

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the tables in docs/ that are made from the code.
docs: $(VENV)/.test
	$(BIN)/python tests/docs/tables.py

clean:
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 15) else \
		"zeropoint needs Python 3.11 to 3.14; name one, as in: make PYTHON=python3.13 demo")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[onnx]"
	$(BIN)/python -m compileall -q golden hw sim synth
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[runtimes,stablehlo,test]"
	touch $@

$(VENV)/.tools: $(VENV)/.test
	$(BIN)/pip install --quiet --editable ".[bench,lint,soc,synth,test-ci]"
	touch $@

# The TFLite quantizer brings an older LiteRT, so the two tiers check the rules against both.
$(VENV)/.quantize: $(VENV)/.tools
	$(BIN)/pip install --quiet --editable ".[quantize]"
	touch $@

$(VENV)/.long: $(VENV)/.quantize
	$(BIN)/pip install --quiet --editable ".[cluster,test-long]"
	touch $@

# These pin packages that clash with ours, so each gets an environment of its own.
ORACLE_tensorflow := "tensorflow>=2.22"
ORACLE_torch := "torch==2.13.0" onnx onnxscript onnxruntime
ORACLE_tosa := "tosa-tools>=2026.11"

$(VENV)/oracles/%/.done: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(ORACLE_$*)
	touch $@
