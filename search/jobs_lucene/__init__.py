"""Lucene text to ORM filters, driven by a table of fields.

Nothing is imported here, so that writers can use `jobs_lucene.text` without loading the parser.
"""
