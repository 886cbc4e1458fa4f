from jobs.models.api_key import ApiKey
from jobs.models.attempt import Attempt
from jobs.models.counts import Tally, Throughput
from jobs.models.flow import KeyCheck, RateUse
from jobs.models.history import History
from jobs.models.job import Job
from jobs.models.lease import Lease
from jobs.models.queue import PausedQueue
from jobs.models.rq_job import RQJob
from jobs.models.text import JobText
from jobs.models.work_item import WorkItem
from jobs.models.worker import Worker
from jobs.models.workflow import Dependency, Step

__all__ = [
    "ApiKey",
    "Attempt",
    "Dependency",
    "History",
    "Job",
    "JobText",
    "KeyCheck",
    "Lease",
    "PausedQueue",
    "RQJob",
    "RateUse",
    "Step",
    "Tally",
    "Throughput",
    "WorkItem",
    "Worker",
]
