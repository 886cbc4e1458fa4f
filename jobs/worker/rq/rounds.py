"""Decides when a recorder does maintenance, and does it a step at a time."""

from time import monotonic

from jobs.engine.rq.redis import PREFIX, Server
from jobs.worker.rq.maintenance import Maintenance, Steps

# Names the recorder whose turn it is.
TURN = PREFIX + "maintenance"
TURN_SECONDS = 5
# Comparing all waiting jobs with Redis takes at most this share of the time, but is done once a minute.
SHARE, LONGEST_REST_SECONDS = 0.03, 60


class Rounds:
    """One recorder on each Redis has the turn. Any other only catches up once, when it starts."""

    def __init__(self, server: Server, name: str, maintenance: Maintenance) -> None:
        self.has_caught_up = False
        self.is_waiting = False
        self._redis = server.redis
        self._name = name
        self._maintenance = maintenance
        self._steps: Steps | None = None
        self._spent = self._full_round_due = 0.0

    @property
    def is_under_way(self) -> bool:
        return self._steps is not None

    def plan(self) -> None:
        self._maintenance.check_mark()
        self._redis.set(TURN, self._name, nx=True, ex=TURN_SECONDS)
        if has_turn := self._redis.get(TURN) == self._name.encode():
            self._redis.expire(TURN, TURN_SECONDS)
        if not self._steps and (has_turn or not self.has_caught_up):
            is_due = self._maintenance.is_disturbed or monotonic() >= self._full_round_due
            self._steps = self._full_round() if is_due else self._maintenance.urgent_steps()

    def step(self) -> None:
        """An error ends the round."""
        steps, self._steps, began = self._steps, None, monotonic()
        if steps and (is_waiting := next(steps, None)) is not None:
            self._steps, self.is_waiting = steps, is_waiting
            self._spent += 0 if is_waiting else monotonic() - began

    def _full_round(self) -> Steps:
        self._spent = 0
        yield from self._maintenance.all_steps()
        self.has_caught_up = True
        self._full_round_due = monotonic() + min(self._spent / SHARE, LONGEST_REST_SECONDS)
