from uuid import uuid4

from jobs.engine.recurring import Declaration, declaration_id, declare
from tests.support.sample_jobs import job_in


def test_a_schedule_can_be_previewed_and_changed(api, sample):
    path = f"jobs/{sample.echo.using(schedule='0 3 * * *').enqueue().id}"
    change = {"schedule": "30 9 * * *", "timezone": "Asia/Tokyo"}
    preview = api.post(f"{path}/reschedule", change | {"dry_run": True})["next_runs"]
    assert [run[10:] for run in preview] == ["T00:30:00Z"] * 5
    assert api.get(path)["job"]["schedule"] == "0 3 * * *"

    runs = api.post(f"{path}/reschedule", change)["next_runs"]
    job = api.get(path)["job"]
    assert job.items() >= change.items() and job["preferred_start_time"] == runs[0]
    assert (job["history"][0]["action"], job["history"][0]["interface"]) == ("reschedule", "api")


def test_a_declaration_shows_that_it_differs_from_the_code_until_reverted(api, sample):
    declare([Declaration("nightly", "0 3 * * *", "UTC", sample.echo.fields)])
    path = f"jobs/{declaration_id('nightly')}"
    for body, schedule in (({"schedule": "0 5 * * *"}, "0 5 * * *"), ({"revert": True}, "0 3 * * *")):
        api.post(f"{path}/reschedule", body)
        job = api.get(path)["job"]
        assert (job["recurring"], job["schedule"], job["declared_schedule"]) == (
            "nightly",
            schedule,
            "0 3 * * *",
        )


def test_a_waiting_job_can_be_moved(api, sample):
    path = f"jobs/{job_in('ready', sample).id}"
    reply = api.post(
        f"{path}/reschedule", {"run_at": "2999-01-01T02:00+02:00", "priority": "high", "queue": "later"}
    )
    assert reply == {"ok": True, "next_runs": ["2999-01-01T00:00:00Z"]}
    job = api.get(path)["job"]
    assert (job["state"], job["priority"], job["queue"]) == ("scheduled", "high", "later")


def test_a_change_that_cannot_be_made_is_refused(api, sample):
    waiting, done = job_in("ready", sample).id, job_in("succeeded", sample).id
    for job_id, body, status, named in (
        (waiting, {}, 400, "run_at"),
        (waiting, {"run_at": "soon"}, 400, "run_at"),
        (waiting, {"revert": True, "queue": "a"}, 400, "revert"),
        (waiting, {"revert": True}, 409, str(waiting)),
        (done, {"priority": 1}, 409, "succeeded"),
        (uuid4(), {"priority": 1}, 404, "No job"),
    ):
        assert named in api.error(status, "POST", f"jobs/{job_id}/reschedule", body)
