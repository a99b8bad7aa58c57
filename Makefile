# Needs only Python 3.11+ and make. To use another interpreter: make demo PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The benchmarks' peers get an environment of their own, with the Torch of the recorded figures.
PEERS ?= .venv-peers
TORCH ?= torch==2.13.0
# So do the oldest libraries that pyproject.toml allows, under the oldest Python.
OLDEST ?= .venv-oldest
OLDEST_PYTHON ?= python3.11

.PHONY: demo examples test oldest calibration lint docs pictures speed clean

demo: $(VENV)/.core
	$(BIN)/python examples/wages.py

# All but births and satellite, which need the path of their data.
examples: $(VENV)/.core
	for name in draws wages recovery classification coal updating temperature co2 \
			restaurant clustering galaxies long_series longitudinal additive species star \
			passengers growth emulator optimisation; do \
		$(BIN)/python examples/$$name.py || exit; done

# Each worker keeps to one BLAS thread, since the workers already fill the cores.
test: $(VENV)/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 8 $(TESTS)

# A quick slice, with the tests that lean hardest on each library.
oldest: $(OLDEST)/.pinned
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/python -m pytest -q -k 'not own_checks' \
		tests/test_tables.py tests/test_ambiguous_tables.py tests/test_columns.py \
		tests/test_sklearn.py tests/solvers/test_dense.py tests/solvers/test_triangular.py \
		tests/inference/mcmc/test_export.py tests/plots/test_maps.py tests/mixtures/test_saving.py

calibration: $(VENV)/.test
	$(MAKE) test TESTS='-m long'
	$(BIN)/python tests/calibration.py 1000

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy gpframe

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

pictures: examples
	$(BIN)/python docs/pictures.py

# Times every task and rewrites docs/speed.md. For OPTIONS, see benchmarks/README.md.
speed: $(PEERS)/.bench
	$(PEERS)/bin/python benchmarks/speed/run.py $(OPTIONS)

clean:
	rm -rf $(VENV) $(PEERS) $(OLDEST) figures site

$(VENV)/.core: pyproject.toml
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one with PYTHON=.")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

# Each floor becomes a pin. Old scikit-learn cannot read the column names of Polars 2.
$(OLDEST)/.pinned: pyproject.toml
	$(OLDEST_PYTHON) -m venv --clear $(OLDEST)
	grep -oE '"[a-z][^"]*>=[^"]*"' $< | tr -d '"' | sed -e 's/>=/==/' -e 's/\[.*\]//' > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--constraint $(OLDEST)/floors.txt --editable '.[sklearn]' pytest hypothesis 'polars<2' pyarrow
	touch $@

$(PEERS)/.bench: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]' '$(TORCH)'
	touch $@
