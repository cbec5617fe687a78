PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install
# Installs the pinned versions of the packages that match $(1), with the pip options $(2).
install_pinned = grep -hE '^($(1))==' requirements.txt requirements-dev.txt | $(INSTALL) $(2) -r /dev/stdin

.PHONY: train test lint pytest

train: $(VENV)/.installed
	$(BIN)/python td3_continuous.py --env-id AntBulletEnv-v0 $(ARGS)

test: $(VENV)/.installed-dev
	$(MAKE) -j2 lint pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

pytest: $(VENV)/.installed-dev
	$(BIN)/pytest -q -rfEs -n auto --maxprocesses 8 --dist worksteal

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.pybullet: requirements.txt | $(VENV)/pyvenv.cfg
	@echo "Installing PyBullet. The first time, pip compiles it, which takes about three minutes on 2 cores."
	@$(call install_pinned,pybullet)
	@touch $@

$(VENV)/.build-tools: requirements-dev.txt | $(VENV)/pyvenv.cfg
	@echo "Installing SWIG and setuptools, which build Box2D."
	@$(call install_pinned,swig|setuptools,-q)
	@touch $@

# PyPI's `swig` command is a Python script, whose package pip's build isolation would hide.
$(VENV)/.box2d: $(VENV)/.build-tools
	@echo "Installing Box2D. The first time, pip compiles it, which takes about a minute."
	@PATH="$$(cd $(BIN) && pwd):$$PATH"; $(call install_pinned,box2d-py,--no-build-isolation)
	@touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.pybullet
	@echo "Installing PyTorch and the rest of requirements.txt. The first time, pip downloads several GB."
	@$(INSTALL) -q -r requirements.txt
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed $(VENV)/.box2d
	@echo "Installing requirements-dev.txt."
	@$(INSTALL) -q -r requirements-dev.txt
	@$(INSTALL) -q --no-deps dm_control==1.0.54
	@touch $@
