"""Every documented route. The URL patterns and the OpenAPI schema are both made from this table."""

from jobs.api.endpoint import Endpoint
from jobs.api.views import actions, facets, handlers, jobs, queues, reschedule, search, status
from jobs.engine.actions import ACTIONS

ROUTES: dict[str, dict[str, type[Endpoint]]] = {
    "Search": {
        "pipelines/jobs/search": search.JobSearch,
        "pipelines/jobs/facets": facets.Facets,
        "pipelines/work-items/search": search.WorkItemSearch,
        "work-items": search.WorkItemList,
    },
    "Jobs": {
        "jobs": jobs.Jobs,
        "jobs/bulk": actions.BulkAction,
        "jobs/{job_id}": jobs.Job,
        "jobs/{job_id}/reschedule": reschedule.Reschedule,
        **{
            f"jobs/{{job_id}}/{name.replace('_', '-')}": actions.action_view(action)
            for name, action in ACTIONS.items()
        },
    },
    "Queues": {
        "queues/summary": queues.Summary,
        "queues/{queue}/jobs/list": queues.QueueJobs,
        "queues/{queue}/pause": queues.Pause,
        "queues/{queue}/resume": queues.Resume,
        "queues/{queue}/dlq/retry": queues.RetryFailed,
        "queues/{queue}/retry-completed": queues.RetryCompleted,
    },
    "Status": {
        "dashboard": status.Dashboard,
        "handlers/summary": handlers.Summary,
        "metrics": status.Metrics,
        "health": status.Health,
    },
}
