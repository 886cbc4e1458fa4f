import pkgutil

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from jobs import migrations
from jobs.errors import JobsError


class WrongSchema(JobsError):
    """The database was migrated by another release, or not at all."""


def require_current_schema() -> None:
    known = {module.name for module in pkgutil.iter_modules(migrations.__path__)}
    applied = {name for app, name in MigrationRecorder(connection).applied_migrations() if app == "jobs"}
    if unknown := applied - known:
        raise WrongSchema(
            f"The database was migrated by a newer release ({max(unknown)}); upgrade django-jobs-explorer."
        )
    if known - applied:
        raise WrongSchema("The jobs tables are missing or out of date; run the `migrate` command.")
