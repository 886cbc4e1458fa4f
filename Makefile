PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
# A version that uv can find, or an interpreter's path.
NEWER_PYTHON ?= 3.13
UV = $(VENV)/bin/uv

.PHONY: run test test-lowest test-django6 chaos chaos-rq bench pin system-packages

run: $(VENV)/.runtime
	@exec $(VENV)/bin/python manage.py serve --demo --port $(PORT)

test: system-packages $(VENV)/.test
	@$(VENV)/bin/python -m tests $(ARGS)

# Every dependency at the lowest version that pyproject.toml allows, whatever the test tools ask for.
test-lowest: system-packages $(VENV)/.test
	$(UV) venv --quiet --clear --python $(VENV)/bin/python .environments/lowest
	$(UV) pip compile --quiet --resolution lowest-direct --extra postgres --no-deps --no-strip-extras \
		pyproject.toml > .environments/lowest/floors.txt
	$(UV) pip install --quiet --python .environments/lowest --override .environments/lowest/floors.txt \
		--editable ".[test]"
	@.environments/lowest/bin/python -m tests --skip-static $(ARGS)

# On Python 3.12 and later, requirements.txt pins Django 6.
test-django6: system-packages $(VENV)/.test
	$(UV) venv --quiet --clear --python $(NEWER_PYTHON) .environments/django6
	$(UV) pip install --quiet --python .environments/django6 --constraint requirements.txt \
		--editable ".[test]" "django>=6"
	@.environments/django6/bin/python -m tests --skip-static $(ARGS)

# With no ARGS, both soaks run.
chaos: system-packages $(VENV)/.test
	@$(VENV)/bin/python -m chaos $(ARGS)
	@$(if $(ARGS),,$(VENV)/bin/python -m chaos.rq_soak)

chaos-rq: system-packages $(VENV)/.test
	@$(VENV)/bin/python -m chaos.rq_soak $(ARGS)

bench: system-packages $(VENV)/.bench
	@$(VENV)/bin/python -m benchmarks $(ARGS)

# Rewrites requirements.txt after a change to pyproject.toml. It keeps the versions that still fit.
pin:
	$(UV) pip compile --quiet --universal --python-version 3.11 --extra test --no-annotate \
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

$(VENV)/.bench: $(VENV)/.test
	$(VENV)/bin/python -m pip install --quiet --constraint requirements.txt --editable ".[bench]"
	@touch $@
