"""Webhooks in order for each customer, within a rate. The receivers are imitated, so nothing is sent."""

import random
import time
from typing import Any

from jobs import PermanentError, RetryLater, job
from jobs.models import Job

CUSTOMERS = range(1, 9)
GONE, SLOW = 7, 8
EVENTS = ["order.placed", "order.paid", "order.shipped"]


def post(customer_id: int) -> int:
    """The status that a customer's server might answer with."""
    time.sleep(random.uniform(0.002, 0.01))
    if customer_id == GONE:
        return 410
    return random.choices([200, 429, 503], weights=[5, 5, 1] if customer_id == SLOW else [40, 1, 1])[0]


@job(
    name="deliver_webhook",
    queue="webhooks",
    slots=20,
    rate="100/s",
    key_rate="5/s",
    max_attempts=4,
    backoff=[2, 10, 60],
)
def deliver(customer_id: int, event: dict[str, Any]) -> int:
    status = post(customer_id)
    if status == 429:
        raise RetryLater(5)
    if status == 410:
        raise PermanentError("HTTP 410 from the customer's endpoint")
    if status != 200:
        raise ConnectionError(f"HTTP {status} from the customer's endpoint")
    return status


def publish_order(chance: random.Random, **options: Any) -> list[Job]:
    customer, order = chance.choice(CUSTOMERS), chance.randrange(10_000, 99_999)
    sender = deliver.using(concurrency_key=customer, label=f"customer-{customer}", **options)
    return [
        sender.using(unique_key=f"{order}-{event}").enqueue(customer, {"type": event, "order": order})
        for event in EVENTS
    ]
