from right_calls import charge, checkout, ship

from jobs import current, job


async def mistakes() -> None:
    ship.enqueue("1")  # error: arg-type
    ship.enqueue()  # error: call-arg
    checkout.using(delay=1).enqueue(1, 2)  # error: call-arg
    await ship.aenqueue(1, notes="")  # error: call-arg
    ship.spawn(None)  # error: arg-type
    ship.using(when="done")  # error: arg-type
    ship.using(dealy=1)  # error: call-arg
    current().step("charge", charge, "1")  # error: arg-type
    current().step("charge", charge, 1).upper()  # error: attr-defined
    await current().astep("charge", charge)  # error: call-overload
    job(slots="5")  # error: call-overload
