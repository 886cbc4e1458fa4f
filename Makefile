PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv

.PHONY: run test chaos bench pin system-packages

run: $(VENV)/.runtime
	@exec $(VENV)/bin/python manage.py serve --demo --port $(PORT)

test: system-packages $(VENV)/.test
	@$(VENV)/bin/python -m tests

chaos: system-packages $(VENV)/.test
	@$(VENV)/bin/python -m chaos $(ARGS)

bench: system-packages $(VENV)/.test
	$(VENV)/bin/python -m pip install --quiet --constraint requirements.txt --editable ".[bench]"
	@$(VENV)/bin/python -m benchmarks $(ARGS)

# Rewrites requirements.txt after a change to pyproject.toml. Needs uv.
pin:
	uv pip compile --quiet --universal --python-version 3.11 --extra test --no-annotate \
		--custom-compile-command "make pin" --output-file requirements.txt pyproject.toml

system-packages:
	@.ci/system-packages

$(VENV)/.runtime: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint requirements.txt --editable .
	@touch $@

$(VENV)/.test: $(VENV)/.runtime
	$(VENV)/bin/python -m pip install --quiet --constraint requirements.txt --editable ".[test]"
	@touch $@
