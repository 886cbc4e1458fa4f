"""Stores jobs that come from elsewhere, in states from which the engine can carry on."""

from jobs.engine.importing.run import Import, Imported, transaction
from jobs.engine.importing.shapes import ImportedJob, ImportedWorkItem

__all__ = ["Import", "Imported", "ImportedJob", "ImportedWorkItem", "transaction"]
