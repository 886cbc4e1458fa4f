"""Removes jobs whole, and honours the foreign keys that a project's own models have to them."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import DO_NOTHING, PROTECT, Exists, OuterRef, Q, signals
from django.db.models.deletion import Collector, get_candidate_relations_to_delete

from jobs.core.states import DELETED
from jobs.db import sql
from jobs.engine import dependencies, endings, items, operate
from jobs.engine.locks import lock_jobs
from jobs.models import Job, RQJob

JOBS_AT_ONCE = 1_000
Deleted = tuple[int, dict[str, int]]


def delete(ids: Sequence[UUID]) -> Deleted:
    """For `Job.delete`: remove these jobs in whatever state, all or none. Running handlers are stopped."""
    counts: dict[str, int] = {}
    with sql.atomic() as now:
        for start in range(0, len(ids), JOBS_AT_ONCE):
            jobs = lock_jobs(ids[start : start + JOBS_AT_ONCE])
            if in_rq := [job for job in jobs.values() if job.rq_job_id]:
                operate.rq_actions().remove(in_rq, now)
            for label, count in remove(list(jobs)).items():
                counts[label] = counts.get(label, 0) + count
            verdicts = dependencies.follow(jobs, ((id, DELETED) for id in jobs))
            endings.release(verdicts, now, items.keys_of(jobs.values()))
    return sum(counts.values()), counts


def remove(ids: Sequence[UUID]) -> dict[str, int]:
    """Remove locked jobs. Raises ProtectedError or RestrictedError as Django's own delete does."""
    listed, param = sql.id_list(ids)
    among = sql.any_of(listed)
    collector = None
    if (
        _foreign_relations()
        or signals.pre_delete.has_listeners(Job)
        or signals.post_delete.has_listeners(Job)
    ):
        collector = Collector(DEFAULT_DB_ALIAS)
        collector.collect(
            list(Job.objects.filter(id__in=sql.among(ids)).defer("args", "kwargs", "query", "result"))
        )
    sql.run(f"DELETE FROM jobs_workitem WHERE id {among} AND NOT full_row", [param])
    for relation in _relations():
        meta = relation.related_model._meta
        if meta.app_label == "jobs" and relation.field.name == "job":
            only_full = "AND full_row" if meta.model_name == "workitem" else ""
            sql.run(f"DELETE FROM {meta.db_table} WHERE job_id {among} {only_full}", [param])
    sql.run(f"DELETE FROM {RQJob._meta.db_table} WHERE id {among}", [param])
    if collector:
        return collector.delete()[1]
    sql.run(f"DELETE FROM jobs_job WHERE id {among}", [param])
    return {Job._meta.label: len(ids)} if ids else {}


def is_unprotected() -> Q:
    """For a queryset of jobs: leaves out those that a project's rows plainly keep from being removed."""
    return Q(
        *(
            ~Exists(relation.related_model._base_manager.filter(**{relation.field.attname: OuterRef("id")}))
            for relation in _foreign_relations()
            if relation.on_delete is PROTECT
            or (relation.on_delete is DO_NOTHING and relation.field.db_constraint)
        )
    )


def _relations() -> list[Any]:
    options: Any = Job._meta
    return list(get_candidate_relations_to_delete(options))


def _foreign_relations() -> list[Any]:
    return [relation for relation in _relations() if relation.related_model._meta.app_label != "jobs"]
