"""The engine masks an attempt's texts with every secret that its handler was given."""

from jobs import current, job
from jobs.masking import MASK
from jobs.models import Job
from jobs.testing import run_jobs


def test_an_error_and_a_progress_message_lose_the_secrets_of_the_query(db):
    @job(name="fetch", max_attempts=1)
    def fetch():
        current().progress(0, 1, f"using {current().query['api_key']}")
        raise ValueError(f"rejected {current().query['api_key']}")

    fetching = fetch.using(query={"api_key": "swordfish"}).enqueue()
    run_jobs()
    fetching.refresh_from_db()
    assert fetching.masked_error == f"ValueError: rejected {MASK}"
    assert fetching.progress.message == f"using {MASK}"


def test_a_secret_stays_one_when_it_is_passed_to_a_spawned_job(db):
    @job(name="send", max_attempts=1)
    def send(value):
        raise ValueError(f"rejected {value}")

    @job(name="prepare")
    def prepare(password):
        send.spawn(password)

    prepare.enqueue("swordfish")
    run_jobs()
    assert Job.objects.get(handler="send").masked_error == f"ValueError: rejected {MASK}"
