import importlib
import sys
import textwrap

import pytest

from jobs.declaring.registry import registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Each test declares the jobs that it needs."""
    registry.load()
    monkeypatch.setattr(registry, "handlers", {})
    monkeypatch.setattr(registry, "recurring", {})


@pytest.fixture
def module(tmp_path, monkeypatch):
    """`module(source)` writes a project's module and imports it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def write(source, name="shop_tasks"):
        (tmp_path / f"{name}.py").write_text("from jobs import *\n" + textwrap.dedent(source))
        importlib.invalidate_caches()
        names.add(name)
        return importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)
