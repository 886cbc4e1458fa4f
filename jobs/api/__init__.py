"""The REST API. Its views set every option themselves, so a host's REST_FRAMEWORK settings change nothing."""
