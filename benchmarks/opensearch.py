"""A throwaway OpenSearch on loopback that holds the same jobs, to compare searches with."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

from tests.support.servers import Server, free_port

TEXT = {"type": "text"}
DATE = {"type": "date"}
# What no field is named for searches the label, the tags and the query, as it does here.
MAPPINGS = {
    "dynamic": False,
    "properties": {
        **{name: {"type": "keyword"} for name in ("job_id", "state", "queue", "handler", "data_source")},
        "created": DATE,
        "updated": DATE,
        "document_count": {"type": "long"},
        "error": TEXT,
        "words": TEXT,
        "label": {"type": "keyword", "copy_to": "words"},
        "tags": {"type": "keyword", "copy_to": "words"},
        "query": {"properties": {"keywords": {"type": "keyword", "copy_to": "words"}}},
    },
}


def install(prefix):
    """Returns the folder that holds OpenSearch, fetching it from conda-forge if `prefix` lacks it."""
    prefix = Path(prefix).resolve()
    if not (prefix / "libexec/opensearch").exists():
        if not shutil.which("micromamba"):
            raise SystemExit("Comparing with OpenSearch needs micromamba, to install it from conda-forge.")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "opensearch"], check=True)
    # The package leaves out this empty folder, without which the server does not start.
    (prefix / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    return prefix


class OpenSearch(Server):
    def __init__(self, prefix):
        super().__init__()
        self.prefix = install(prefix)
        self.home = self.prefix / "libexec/opensearch"
        shutil.copytree(self.home / "config", self.folder / "config")
        (self.folder / "logs").mkdir()
        # Its own options would write logs into the installation.
        options = self.folder / "config/jvm.options"
        lines = options.read_text().splitlines(keepends=True)
        options.write_text("".join(line for line in lines if "logs/" not in line))
        if os.geteuid() == 0:  # OpenSearch refuses to run as root
            self.account = {"user": "nobody", "extra_groups": []}
            for path in (self.folder, *self.folder.rglob("*")):
                shutil.chown(path, "nobody")

    def command(self):
        environment = {
            "OPENSEARCH_JAVA_HOME": self.prefix / "lib/jvm",
            "OPENSEARCH_PATH_CONF": self.folder / "config",
            "OPENSEARCH_JAVA_OPTS": "-Xms2g -Xmx2g",
        }
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": self.folder / "data",
            "path.logs": self.folder / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        variables = [f"{name}={value}" for name, value in environment.items()]
        options = [f"-E{name}={value}" for name, value in settings.items()]
        return ["env", *variables, self.home / "bin/opensearch", *options]

    def answers(self):
        with suppress(OSError, AssertionError):
            return bool(self.call("GET", "/_cluster/health?wait_for_status=green"))

    def call(self, method, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            reply = json.load(response)
        connection.close()
        assert response.status == 200 and not reply.get("errors"), str(reply)[:1000]
        return reply

    def load(self, pages):
        """Index lists of job records, and merge them now, so that no merge runs while it is timed."""
        settings = {"number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": -1}
        self.call("PUT", "/jobs", json.dumps({"settings": settings, "mappings": MAPPINGS}))
        for records in pages:
            body = "".join(f'{{"index":{{}}}}\n{json.dumps(record)}\n' for record in records)
            self.call("POST", "/jobs/_bulk?filter_path=errors", body)
        self.call("POST", "/jobs/_refresh")
        self.call("POST", "/jobs/_forcemerge?max_num_segments=1")
        self.call("POST", "/jobs/_refresh")

    @staticmethod
    def search(text):
        """The path and body that ask for the newest 100."""
        query = {"query_string": {"query": text or "*:*", "default_field": "words"}}
        body = {"query": query, "sort": [{"updated": "desc"}], "size": 100, "track_total_hits": False}
        return "/jobs/_search?request_cache=false", body
