"""Finding things on the page as a person would."""

import re

from axe_playwright_python.sync_playwright import Axe
from django.db import connection


def listed(client, address, **parameters):
    """The ids in a page's rows, without a browser."""
    return re.findall(r'<tr id="job-(.*?)"', client.get(address, parameters or None).text)


def section(client, address, id):
    """The HTML of one panel, without a browser."""
    return re.search(rf'<section [^>]*id="{id}".*?</section>', client.get(address).text, re.DOTALL)[0]


def statements(client, address):
    """The SQL that a page runs on our tables."""
    seen = []

    def record(execute, sql, *arguments):
        seen.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(record):
        assert client.get(address).status_code == 200
    return [sql for sql in seen if "jobs_" in sql]


def serious_faults(page):
    rules = Axe().run(page, context="#content", options={"resultTypes": ["violations"]}).response
    serious = [rule for rule in rules["violations"] if rule["impact"] in ("serious", "critical")]
    return [(page.url, rule["id"], node["target"]) for rule in serious for node in rule["nodes"]]


def row(page, job):
    return page.locator(f"tr[data-job='{job.id}']")


def rows(page):
    return page.locator("#jobs tbody tr:visible")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def tick(page, *jobs):
    for job in jobs:
        row(page, job).get_by_role("checkbox").check()


def tick_page(page):
    page.get_by_label("Select all on this page").check()


def search_box(page):
    return page.get_by_role("combobox", name="Search jobs")


def search(page, text):
    search_box(page).fill(text)
    search_box(page).press("Enter")


def next_refresh(page):
    page.evaluate(
        "new Promise((done) => explorer.addEventListener('refreshed', () => done(), { once: true }))"
    )


def colour(locator):
    """Which of red and green stands out in an element's text, if either does."""
    red, green, _ = locator.evaluate("(e) => getComputedStyle(e).color.match(/\\d+/g).map(Number)")
    return "red" if red > green + 50 else "green" if green > red + 50 else None
