"""One link to a job for each thing that a host can ask to happen when the job goes."""

from django.db import models


def link(on_delete, **options):
    return models.ForeignKey("jobs.Job", on_delete, null=True, related_name="+", **options)


class Order(models.Model):
    cascade = link(models.CASCADE)
    set_null = link(models.SET_NULL)
    set_default = link(models.SET_DEFAULT, default=None)
    protect = link(models.PROTECT)
    restrict = link(models.RESTRICT)
    do_nothing = link(models.DO_NOTHING)
    many = models.ManyToManyField("jobs.Job")
