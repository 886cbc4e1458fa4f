"""Every change of state. Interfaces and workers call this package; it knows nothing of them.

Locks are taken in one order: job rows by id, then their work items. A claim locks only work items and
never waits for one, and a worker waits only briefly for anything else.
"""
