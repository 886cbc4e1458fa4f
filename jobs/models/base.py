from django.db import models

from jobs.db.primary import PrimaryQuerySet


class PrimaryModel(models.Model):
    """A model that is read from the default database, whatever a project's router says."""

    objects = PrimaryQuerySet.as_manager()

    class Meta:
        abstract = True
