"""Run by either release: prints what the API shows to the holder of KEY."""

import json
import os

from django.test import Client

SEARCHES = ("volcano", "tags:b2b", "error:refused", "state:ready", "error:horse")
client = Client(headers={"apikey": os.environ["KEY"], "host": "localhost"})


def get(route, **parameters):
    reply = client.get(f"/api/{route}", parameters)
    assert reply.status_code == 200, (route, reply.text)
    return reply.json()


def find(query):
    return sorted(job["label"] for job in get("jobs", q=f"({query}) AND label:*")["records"])


jobs = {}
for record in get("jobs", q="label:*")["records"]:
    items = get("work-items", job_id=record["job_id"])["records"]
    jobs[record["label"]] = get(f"jobs/{record['job_id']}")["job"] | {
        "work_items": sorted(items, key=lambda item: item["work_item_id"])
    }
print(
    json.dumps(
        {
            "jobs": jobs,
            "found": {query: find(query) for query in SEARCHES},
            "dashboard": get("dashboard"),
        }
    )
)
