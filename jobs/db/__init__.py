"""The SQL toolkit, and all that differs between PostgreSQL and SQLite."""
