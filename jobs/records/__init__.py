"""The one JSON form of jobs and work items, for the API, the commands and exports."""

from jobs.records.details import detail, steps
from jobs.records.lists import jobs, plain, work_items
from jobs.records.shapes import JobDetail, JobRecord, WorkItemRecord

__all__ = ["JobDetail", "JobRecord", "WorkItemRecord", "detail", "jobs", "plain", "steps", "work_items"]
