from jobs.models import Attempt
from tests.faults.fleet import fresh, wait_for_state


def result_of(job):
    wait_for_state("succeeded", job)
    return fresh(job).result


def log_of(job):
    return "".join(each.logs or "" for each in Attempt.objects.filter(job_id=job.id).order_by("started"))
