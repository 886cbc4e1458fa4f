from jobs.records.parsing import (  # noqa: F401
    Check,
    job_type,
    moment,
    one_of,
    priority,
    require_matching_type,
    whole_number,
)
