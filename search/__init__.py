"""Lucene text to ORM filters, driven by a table of fields.

Nothing is imported here, so that writers can use `search.text` without loading the parser.
"""
