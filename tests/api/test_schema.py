"""Generated requests, good and bad, get only the replies that the schema describes."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from jobs.api.openapi import document
from jobs.core.states import JOB_STATES
from tests.support.sample_jobs import job_in

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = 12


@pytest.mark.once
def test_the_schema_is_valid_openapi():
    schemathesis.openapi.from_dict(document()).validate()


@pytest.mark.once
@pytest.mark.postgres  # The stricter of the two about what it is sent.
def test_replies_follow_the_schema(api, sample, application):
    ids = [str(job_in(state, sample).id) for state in JOB_STATES]
    schema = schemathesis.openapi.from_wsgi("/api/schema", application)
    statuses = set()

    def check(operation, mode):
        @settings(
            max_examples=EXAMPLES if operation.body or operation.query else 3,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from(ids))
        def send(case, job_id):
            if mode.is_positive and "job_id" in (case.path_parameters or {}):
                case.path_parameters["job_id"] = job_id
            if mode.is_positive and operation.path == "/jobs" and isinstance(case.body, dict):
                case.body["handler"] = "echo"
            statuses.add(case.call_and_validate(headers={"apikey": api.key}, checks=CHECKS).status_code)

        send()

    for found in schema.get_all_operations():
        operation = found.ok()
        check(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body or operation.query:
            check(operation, schemathesis.GenerationMode.NEGATIVE)
    assert statuses >= {200, 201, 400, 409} and max(statuses) < 500
