"""How the engine's actions are offered."""

from functools import cache
from typing import NamedTuple

from django.http import HttpRequest
from django.template.loader import render_to_string

from jobs.core.states import RUNNING
from jobs.engine.actions import ACTIONS, OPERATE, REMOVE, Action
from jobs.engine.operate import Actor
from jobs.errors import InvalidInput


class Button(NamedTuple):
    name: str
    label: str
    effect: str
    # It sets a job going, so it is the one that a row spells out.
    leading: bool = False

    @property
    def confirm(self) -> bool:
        return ACTIONS[self.name].confirm


BUTTONS = {
    button.name: button
    for button in (
        Button("retry", "Retry", "The work runs again from its first attempt.", leading=True),
        Button("promote", "Promote", "The work runs as soon as a worker is free.", leading=True),
        Button("requeue", "Requeue", "The work runs again, as a fresh execution.", leading=True),
        Button("enable", "Enable", "The schedule fires again from its next tick.", leading=True),
        Button("fail", "Fail", "The handler is stopped, and there is no automatic retry."),
        Button("discard", "Discard", "The work is set aside, and can be retried later."),
        Button("disable", "Disable", "The schedule stops firing. Work under way finishes."),
        Button("cancel", "Cancel", "A cancelled job is removed from the queue. This cannot be undone."),
        Button("delete", "Delete", "Arguments, results, errors and logs are erased. This cannot be undone."),
    )
}


def action_of(name: str, shown_state: str | None = None) -> Action:
    """Retry stops a running handler only for someone who saw that the job was active."""
    if name not in BUTTONS:
        raise InvalidInput(f"That is not an action. Use one of: {', '.join(BUTTONS)}.")
    return ACTIONS["move_to_wait" if name == "retry" and shown_state == RUNNING else name]


def permitted(request: HttpRequest) -> tuple[str, ...]:
    held = {permission for permission in (OPERATE, REMOVE) if request.user.has_perm(permission)}
    return tuple(name for name in BUTTONS if ACTIONS[name].permission in held)


@cache
def offered(names: tuple[str, ...], state: str, periodic: bool) -> tuple[str, ...]:
    return tuple(name for name in names if action_of(name, state).allows(state, periodic))


@cache
def rendered(names: tuple[str, ...], compact: bool) -> str:
    """Rows share a few sets of buttons, so each set is rendered once."""
    buttons = [BUTTONS[name] for name in names]
    return render_to_string("jobs/explorer/parts/buttons.html", {"buttons": buttons, "compact": compact})


def actor(request: HttpRequest) -> Actor:
    return Actor(request.user.get_username(), "admin")


def outcome(action: Action, done: int, refused: int) -> str:
    return f"{done:,} {action.past}" + (f", {refused:,} not eligible / failed" if refused else "")
