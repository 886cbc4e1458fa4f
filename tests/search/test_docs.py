"""The examples in docs/search.md."""

import re
from pathlib import Path

import pytest

from jobs import searching
from jobs.transfer import import_file
from tests.search.rows import NOW, names
from tests.search.test_cases import CASES

PAGE = (Path(__file__).parents[2] / "docs/search.md").read_text(encoding="utf-8")
pytestmark = pytest.mark.django_db


def rows(header):
    """The code spans in each cell of each row of the tables with this header."""
    tables = re.findall(rf"^\| {re.escape(header)} \|\n[-|]+\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    assert tables
    lines = "".join(tables).splitlines()
    return [[re.findall("`(.+?)`", cell) for cell in line[2:].split(" | ")] for line in lines]


def test_the_example_queries_find_what_the_page_says():
    import_file(CASES / "history.jsonl", resume=True)
    found = {
        text: sorted(names(searching.parse_jobs(text, NOW).page().ids)) for [text], _ in rows("Query | Finds")
    }
    assert found.pop("state:failed AND error:timeout AND updated:[-1h TO now]") == []
    assert all(found.values())
    assert found["cat OR dog AND data_source:rss_feeds"] == ["cat_rss", "dog_rss"]
    assert set(found["label:t?ger*"]) - set(found["label:tiger"]) == set(found['label:"tiger cub"'])
    assert found["label:a/b:c"] == found["query.filter.lang:fr"] == ["url"]


def test_queries_are_read_as_the_page_says():
    for [text], [reading] in rows("Query | Is read as"):
        assert searching.parse_jobs(text, NOW).reading == reading


def test_the_refused_queries_are_refused_and_their_corrections_are_not():
    for [refused], corrections in rows("Refused | Write instead"):
        with pytest.raises(searching.BadQuery):
            searching.parse_jobs(refused, NOW)
        for corrected in corrections:
            searching.parse_jobs(corrected, NOW).require_unambiguous()


def test_every_field_is_listed():
    listed = [name for cells in rows("Field | Kind | Notes") for name in cells[0]]
    assert sorted(listed) == sorted(searching.WORK_ITEM_SORTS)


def test_the_python_example_runs():
    import_file(CASES / "history.jsonl")
    [source] = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)
    exec(source, example := {})
    assert (names(example["page"].ids), example["page"].total, example["jobs"].count()) == (["dog_ig"], 1, 1)
