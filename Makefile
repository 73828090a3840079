PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal
FIGURES := baird fig_12_10 fig_12_11 fig_12_3 fig_12_6 fig_12_8 gridworld_traces

.PHONY: demo test test-slow lint bench figures $(FIGURES)

demo: $(INSTALLED)
	@echo "To watch it learn, run in another terminal: $(BIN)/tensorboard --logdir runs/demo"
	$(BIN)/tracewm train algo=td_lambda env=random_walk seeds=100 out=runs/demo/random_walk \
		'algo.lam=[0,0.4,0.6,0.8]' 'algo.lr=[0.05,0.1,0.2,0.3,0.45,0.6,0.8]'
	$(BIN)/tracewm train algo=stream_ac env=gym env.id=CartPole-v1 steps=30000 seeds=3 \
		out=runs/demo/cartpole
	@echo
	@echo "Both runs' figures: runs/demo/random_walk/figures runs/demo/cartpole/figures"
	@echo "Both runs' curves:  $(BIN)/tensorboard --logdir runs/demo"

test: $(INSTALLED)
	$(PYTEST) -m 'not slow'

# The manual's commands, kills, other processes, and the longer learning problems.
test-slow: $(INSTALLED)
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python scripts/bench.py
	$(BIN)/python scripts/bench_sweeps.py

# The figures are independent: make -j2 figures
figures: $(FIGURES)
$(FIGURES): $(INSTALLED)
	$(BIN)/tracewm train experiment=$@ out=runs/figures/$@

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@
