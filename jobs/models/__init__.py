from jobs.models.api_key import ApiKey
from jobs.models.attempt import Attempt
from jobs.models.counts import Tally, Throughput
from jobs.models.history import History
from jobs.models.job import Job
from jobs.models.queue import PausedQueue
from jobs.models.text import JobText
from jobs.models.work_item import WorkItem
from jobs.models.worker import Worker

__all__ = [
    "ApiKey",
    "Attempt",
    "History",
    "Job",
    "JobText",
    "PausedQueue",
    "Tally",
    "Throughput",
    "WorkItem",
    "Worker",
]
