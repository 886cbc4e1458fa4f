from jobs.site.settings import *  # noqa: F403
