"""To save time, a test whose subject is the same on both databases runs on only one of them."""

import pytest

on_sqlite, on_postgres = pytest.mark.sqlite, pytest.mark.postgres
