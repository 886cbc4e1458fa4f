"""Figures and facts that are read from the tables: counts, health, attempts. Nothing here changes a job."""
