from datetime import datetime

from tests.support.sample_jobs import job_in

FACETS = "pipelines/jobs/facets"


def test_facets_count_the_matches(api, sample):
    for state in ("failed", "failed", "succeeded", "scheduled"):
        job_in(state, sample)
    reply = api.post(FACETS, {"query": "NOT state:scheduled", "fields": ["handler", "error_kind"]})
    assert (reply["ok"], reply["total"], reply["exact"]) == (True, 3, True)
    assert reply["facets"] == {
        "handler": [{"value": "explode", "count": 2}, {"value": "echo", "count": 1}],
        "error_kind": [{"value": "TimeoutError: no reply after # s", "count": 2}],
    }
    starts = [datetime.fromisoformat(bucket["start"]) for bucket in reply["histogram"]]
    assert starts == sorted(starts) and sum(bucket["count"] for bucket in reply["histogram"]) == 3

    everything = api.post(FACETS, {"size": 1})
    assert everything["total"] == 4 and everything["facets"]["state"] == [{"value": "failed", "count": 2}]


def test_a_bad_request_for_facets_names_its_fault(api):
    for body, named in (
        ({"fields": ["args"]}, "args"),
        ({"over": "finished"}, "finished"),
        ({"query": "("}, "("),
    ):
        assert named in api.error(400, "POST", FACETS, body)
