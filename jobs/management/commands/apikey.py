from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandParser

from jobs import permissions
from jobs.checks import QUICK
from jobs.cli import guard, output
from jobs.core import terminal, values
from jobs.errors import InvalidInput, NotFound, Refused
from jobs.models import ApiKey


class Command(BaseCommand):
    help = "Print a new key for the REST API, which acts as the user. Or list or revoke the user's keys."
    requires_system_checks = [QUICK]

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", metavar="USERNAME")
        choice = parser.add_mutually_exclusive_group()
        choice.add_argument("--name", default="", help="what the new key is for")
        choice.add_argument("--list", action="store_true", help="list the user's keys")
        choice.add_argument("--revoke", metavar="KEY", help="revoke a key, given whole or as --list shows it")

    def handle(self, *args: str, **options: Any) -> None:
        with guard.clear_errors():
            guard.require_database()
            user = _user(options["username"])
            keys = ApiKey.objects.filter(user=user).order_by("created")
            if options["list"]:
                columns = ("prefix", "name", "created", "last_used", "revoked")
                output.table(columns, keys.values_list(*columns), empty="This user has no keys.")
            elif options["revoke"] is not None:
                given = values.text("the key", options["revoke"]).strip().rstrip("….")
                if not (
                    key := keys.filter(prefix=given).first()
                    or keys.filter(digest=ApiKey.digest_of(given)).first()
                ):
                    raise NotFound(f"{user.get_username()} has no such key; --list shows them.")
                key.revoke()
                self.stdout.write(f"revoked {key.prefix}")
            else:
                self.issue(user, options["name"])

    def issue(self, user: Any, name: str) -> None:
        if not user.is_active:
            raise Refused(f"{user.get_username()} is inactive, so a key would not work.")
        self.stdout.write(ApiKey(user=user, name=values.text("--name", name)).issue())
        if not any(map(user.has_perm, permissions.ALL)):
            groups = " or ".join(map(repr, permissions.GROUPS))
            self.stderr.write(
                terminal.one_line(f"{user.get_username()} has no permissions yet: add the user to {groups}.")
            )


def _user(name: str) -> Any:
    user_model: Any = get_user_model()
    try:
        return user_model._default_manager.get_by_natural_key(values.text("USERNAME", name))
    except (user_model.DoesNotExist, ValidationError):
        raise InvalidInput(
            f"No user is named {name!r}. Make one in the admin, or with `createsuperuser`."
        ) from None
