"""The records of the jobs that RQ runs, and the actions on them."""
