PYTHON ?= python3
BIN := .venv/bin
EXTRAS := minigrid atari robotics contrib ray mnist pretrained
ROBOTICS_TESTS := sac_her or point_maze.py or point_mazes_path

.PHONY: demo test test-oldest

demo: .venv/installed
	$(BIN)/currl compare key-door-light --teachers target,uniform,auto --seeds 5 --steps 4000000 --until 0.9

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

# The same tests on the lowest version of each dependency that pyproject.toml allows.
test-oldest: .venv-oldest/installed
	.venv-oldest/bin/pytest -n 2 --dist loadfile -k "not ($(ROBOTICS_TESTS))"

# The test tools come second, so they keep the versions already chosen; recent pyarrow refuses NumPy 1.
# Gymnasium-Robotics needs a later Gymnasium than currl: the last step goes back, and its tests are left out.
.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip install --quiet -p $(@D) --resolution lowest-direct -r pyproject.toml $(EXTRAS:%=--extra %)
	$(@D)/bin/uv pip install --quiet -p $(@D) -e ".[dev]" "pyarrow<21"
	$(@D)/bin/uv pip install --quiet -p $(@D) --resolution lowest-direct -r pyproject.toml -P gymnasium
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
