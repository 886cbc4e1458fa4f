from uuid import UUID

from jobs import current, job


@job(name="cli_add", queue="cli_sums")
def add(a, b=0):
    return a + b


@job(name="cli_break", queue="cli_mail", max_attempts=1)
def break_with(message):
    raise RuntimeError(message)


@job(name="cli_split", queue="cli_sums")
def split(parts):
    for _ in range(parts):
        current().spawn(0)


@job(name="cli_pay", queue="cli_sums")
def pay(order: UUID, euros: int) -> str:
    current().step("charge", dict, cents=euros * 100)
    current().progress(1, 2, "charged")
    return order.hex
