"""The sub-commands of `manage.py jobs`. Each imports what is heavy only when it runs."""
