"""The Django project of this checkout, built on the ready-made site."""
