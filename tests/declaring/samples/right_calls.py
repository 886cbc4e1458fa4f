from datetime import timedelta
from decimal import Decimal
from typing import assert_type
from uuid import UUID

from jobs import current, job


def charge(order_id: int, *, currency: str = "EUR") -> Decimal:
    return Decimal(order_id)


async def fetch(url: str) -> bytes:
    return url.encode()


@job
def ship(order_id: int, note: str = "") -> bool:
    return True


@job(slots=10, rate="5/s", backoff=[1, timedelta(minutes=1)])
async def checkout(order_id: int) -> None:
    assert_type(current().step("charge", charge, order_id, currency="USD"), Decimal)
    assert_type(await current().astep("fetch", fetch, "/"), bytes)
    assert_type(await current().astep("again", charge, order_id), Decimal)
    shipping = ship.spawn(order_id, note="fragile")
    assert_type(shipping.id, UUID)
    ship.using(after=[shipping], when="ended", unique_key=order_id).spawn(1)
    await ship.aenqueue(order_id)


def view() -> None:
    checkout.using(after=ship.enqueue(1), timeout=5).enqueue(order_id=2)
    assert_type(ship(1), bool)
