"""Prometheus metrics. They are read from the database, so any web process gives the whole picture."""

from collections.abc import Iterator
from datetime import timedelta

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from jobs.core.states import JOB_STATES, READY
from jobs.stats import counts, handlers, health, queues, schedules


class JobsCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from self._queues()
        yield from self._durations()
        yield from self._schedules()

    def _schedules(self) -> Iterator[Metric]:
        overdue, longest, cancelled, _ = schedules.health()
        yield GaugeMetricFamily("jobs_schedules_overdue", "Schedules that have missed a tick.", overdue)
        yield GaugeMetricFamily(
            "jobs_schedule_overdue_seconds", "How late the most overdue one is.", longest.total_seconds()
        )
        yield GaugeMetricFamily(
            "jobs_declarations_cancelled", "Cancelled schedules that the code still declares.", len(cancelled)
        )

    def _durations(self) -> Iterator[Metric]:
        labels = ["queue", "handler"]
        run = HistogramMetricFamily("jobs_run_seconds", "How long executions ran.", labels=labels)
        wait = HistogramMetricFamily("jobs_wait_seconds", "How long they waited once due.", labels=labels)
        for timings in handlers.histograms():
            for metric, durations in ((run, timings.run), (wait, timings.wait)):
                buckets = [(floatToGoString(bound), count) for bound, count in durations.buckets]
                metric.add_metric([timings.queue, timings.handler], buckets, durations.sum)
        yield from (run, wait)

    def _queues(self) -> Iterator[Metric]:
        known, waits, ended = queues.known(), health.oldest_waits(), counts.lifetime_by_queue()
        workers, unserved = health.live_workers(), health.unserved()

        def gauge(name: str, meaning: str, *more_labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"jobs_{name}", meaning, labels=["queue", *more_labels])

        stored = gauge("stored", "Stored jobs by their state.", "state")
        backlog = gauge("backlog", "Jobs that are ready and wait for a worker.")
        oldest = gauge("oldest_wait_seconds", "How long the oldest ready work has been due.")
        paused = gauge("queue_paused", "1 if the queue is paused.")
        serving = gauge("queue_workers", "Live workers that serve the queue.")
        stranded = gauge("unserved", "Ready jobs that no live worker can take.")
        executions = CounterMetricFamily(
            "jobs_executions", "Executions that ended.", labels=["queue", "outcome"]
        )
        # Zeros are written out, as an alert cannot fire on a series that is absent.
        for queue, pause, jobs in known:
            for state in JOB_STATES:
                stored.add_metric([queue, state], jobs[state])
            backlog.add_metric([queue], jobs[READY])
            oldest.add_metric([queue], waits.get(queue, timedelta()).total_seconds())
            paused.add_metric([queue], pause is not None)
            serving.add_metric([queue], sum(worker.serves(queue) for worker in workers))
            stranded.add_metric([queue], sum(lane.jobs for lane in unserved if lane.queue == queue))
        for queue in sorted({*(each.name for each in known), *ended}):
            completed, failed = ended.get(queue, (0, 0))
            executions.add_metric([queue, "succeeded"], completed)
            executions.add_metric([queue, "failed"], failed)
        yield from (stored, backlog, oldest, paused, serving, stranded, executions)
        yield GaugeMetricFamily("jobs_workers", "Live workers.", len(workers))
