"""A workflow's picture, and what the Inspector says of a job that waits."""

import random
import re
from datetime import UTC, datetime
from html import unescape
from itertools import combinations
from uuid import uuid4

import pytest

from jobs.admin.workflow import graph, layout
from jobs.engine import pauses
from jobs.models import Job
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import listed, section, statements


def pipeline(parts):
    """One part fails, so `collect` goes on waiting and `mail` runs."""
    job = shop.extract.enqueue(parts)
    run_jobs()
    return job


def boxes(client, job):
    return {box.title: box for box in client.get(f"/jobs/workflows/{job.id}").context["boxes"]}


def test_the_picture_groups_siblings_and_says_what_waits_for_what(viewer):
    drawn = boxes(viewer, pipeline(20))
    assert {title: (box.caption.split(" · ")[0], box.conditions) for title, box in drawn.items()} == {
        "extract": ("completed", ""),
        "charge": ("20 jobs", "spawned by extract"),
        "collect": ("not ready", "after charge"),
        "mail": ("completed", "if charge fails"),
    }
    assert drawn["extract"].x < drawn["charge"].x < drawn["collect"].x == drawn["mail"].x
    assert [(share.word, len(listed(viewer, share.address))) for share in drawn["charge"].shares] == [
        ("failed", 1),
        ("completed", 19),
    ]


def test_a_small_workflow_has_a_box_for_each_job(viewer):
    page = viewer.get(f"/jobs/workflows/{pipeline(3).id}")
    assert {box.address for box in page.context["boxes"]} == {f"/jobs/{job.id}" for job in Job.objects.all()}
    assert len(page.context["lines"]) == 3 * 3


def test_neither_the_page_nor_its_queries_grow_with_the_workflow(viewer):
    def cost(job):
        address = f"/jobs/workflows/{job.id}"
        return len(statements(viewer, address)), viewer.get(address).text.count("<")

    large = shop.extract.enqueue(400)
    run_jobs(limit=3)
    small = shop.extract.enqueue(20)
    run_jobs(["default"])
    (many_queries, many_tags), (few_queries, few_tags) = cost(large), cost(small)
    assert many_queries == few_queries and many_tags < few_tags * 1.2


def test_handlers_past_the_limit_are_one_box(viewer, monkeypatch):
    monkeypatch.setattr(graph, "MOST_NODES", 1)
    drawn = boxes(viewer, pipeline(5))
    assert list(drawn) == ["extract", "Other handlers"]
    assert len(listed(viewer, drawn["Other handlers"].address)) == drawn["Other handlers"].jobs == 7


def test_a_long_chain_of_one_handler_and_a_dependency_elsewhere_are_drawn(viewer):
    elsewhere, first = shop.mail.using(after=[shop.mail.enqueue()]).enqueue(), shop.delayed()
    last = first
    for _ in range(15):
        last = shop.charge.using(after=[last]).enqueue()
    shop.collect.using(after=[last, elsewhere]).enqueue()
    conditions = {title: box.conditions for title, box in boxes(viewer, first).items()}
    assert conditions == {
        "charge": "after another of these",
        "collect": "after charge, after Other workflows",
        "Other workflows": "",
    }


def test_an_unknown_workflow_is_not_found(viewer):
    assert viewer.get(f"/jobs/workflows/{uuid4()}").status_code == 404


@pytest.mark.once
@pytest.mark.parametrize("seed", range(20))
def test_no_boxes_overlap_and_every_line_leads_right(seed):
    chance = random.Random(seed)
    nodes = [f"node {number}" for number in range(chance.randint(1, 30))]
    links = [(chance.choice(nodes), chance.choice(nodes)) for _ in range(chance.randint(0, 60))]
    placed = layout.arrange(nodes, links)
    for (x, y), (other_x, other_y) in combinations(placed.boxes.values(), 2):
        assert abs(x - other_x) > layout.WIDTH or abs(y - other_y) > layout.HEIGHT
    assert all(
        x + layout.WIDTH < placed.width and 0 < y < placed.height - layout.HEIGHT
        for x, y in placed.boxes.values()
    )
    assert all(placed.boxes[source][0] < placed.boxes[target][0] for source, target in placed.paths)
    forward = {(source, target) for source, target in links if nodes.index(source) < nodes.index(target)}
    assert forward <= set(placed.paths)


def test_the_inspector_names_the_jobs_that_a_job_waits_for(viewer):
    root = pipeline(3)
    waiting, failed = Job.objects.get(handler="collect"), Job.objects.get(stored_state="failed")
    page = viewer.get(f"/jobs/{waiting.id}").text
    assert f'href="/jobs/{failed.id}"' in re.search('id="waiting".*?</div>', page, re.DOTALL)[0]
    related = section(viewer, f"/jobs/{waiting.id}", "workflow")
    assert f'href="/jobs/workflows/{root.id}"' in related
    assert re.findall("<h3>(.*?)<", section(viewer, f"/jobs/{root.id}", "workflow")) == ["Spawned"]
    assert re.findall("<h3>(.*?)<", related) == ["Spawned by", "Runs once these succeed"]
    assert re.findall("<h3>(.*?)<", section(viewer, f"/jobs/{failed.id}", "workflow")) == [
        "Spawned by",
        "Awaited by",
    ]


def test_the_inspector_says_who_holds_a_key_and_that_a_queue_is_paused(viewer):
    holder, job = shop.active(concurrency_key=7), shop.charge.using(concurrency_key=7).enqueue()
    pauses.pause("billing", shop.COLLEAGUE)
    page = viewer.get(f"/jobs/{job.id}").text
    why = re.search('id="waiting".*?</div>', page, re.DOTALL)[0]
    assert "paused" in why and f'href="/jobs/{holder.id}"' in why
    sharing = unescape(re.search('Concurrency key</dt><dd><a href="(.*?)"', page)[1])
    assert listed(viewer, sharing) == [str(job.id), str(holder.id)]


def test_the_time_of_a_delay_is_in_the_zone_shown(viewer, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    job = shop.charge.using(run_at=datetime(2040, 1, 1, tzinfo=UTC)).enqueue()
    assert "It starts at 2040-01-01 09:00:00 JST." in viewer.get(f"/jobs/{job.id}").text
