"""Real requests and replies against the OpenAPI document that the server gives out."""

import json

import jsonschema

from client import TEXT
from support import REPOSITORY, make_keys

FILTER = "/v1/filters/{name}"


class Contract:
    """Makes calls, validates them, and remembers which listed replies it has seen."""

    def __init__(self, server):
        self.server = server
        self.document = server.get("/openapi.json")
        self.resolver = jsonschema.RefResolver.from_schema(self.document)
        self.seen = set()

    def call(self, method, template, status, body=None, name="f", query="", headers=None):
        operation = self.document["paths"][template][method.lower()]
        reply = self.server.request(method, template.format(name=name) + query, body, headers)
        assert reply.status == status, reply
        if isinstance(body, dict) and status < 400:
            self.validate(body, operation["requestBody"], "application/json")
        listed = str(status) if status not in (400, 401, 403, 415) else "default"
        response = operation["responses"][listed]
        if reply.media_type == "application/octet-stream":
            assert reply.media_type in response["content"] and "ETag" in response["headers"]
        elif reply.body:
            content = reply.json() if reply.media_type.endswith("json") else reply.body.decode()
            self.validate(content, response, reply.media_type)
        else:
            assert "content" not in self.follow(response)
        self.seen.add((method.lower(), template, listed))
        return reply

    def follow(self, node):
        return self.resolver.resolve(node["$ref"])[1] if "$ref" in node else node

    def validate(self, value, message, media_type):
        schema = self.follow(message)["content"][media_type]["schema"]
        jsonschema.Draft202012Validator(schema, resolver=self.resolver).validate(value)

    def successes(self):
        return {(method, template, status)
                for template, operations in self.document["paths"].items()
                for method, operation in operations.items()
                for status in operation["responses"] if status.startswith(("2", "3"))}


def test_the_served_document_is_the_one_in_the_repository(server):
    document = server.get("/openapi.json")
    assert document == json.loads((REPOSITORY / "service/http/openapi.json").read_text())
    assert document["info"]["version"] == server.get("/v1/server")["version"]
    for schema in document["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_every_success_of_every_operation_matches_the_document(server):
    contract = Contract(server)
    settings = {"capacity": 10, "fpr": 1e-9, "when_full": "reject", "max_memory": "1MiB"}
    contract.call("PUT", FILTER, 201, settings)
    contract.call("PUT", FILTER, 200, settings)
    contract.call("PUT", FILTER, 201, {"like": "f", "ttl": "1h"}, name="g")
    for action in ["/add", "/check"]:
        for body in [{"key": "a"}, {"keys": ["b", 7]}, {"key": "AP8=", "encoding": "base64"}]:
            contract.call("POST", FILTER + action, 200, body)
        contract.call("POST", FILTER + action, 200, b"a\n\nz\n", headers=TEXT)
    contract.call("GET", FILTER + "/check", 200, query="?key=a")
    contract.call("PUT", FILTER, 201, {"window": "1h", "renew": True}, name="recent")
    contract.call("POST", FILTER + "/add", 200, {"key": "a", "renew": False}, name="recent")
    for kind in ["counting", "cuckoo"]:
        contract.call("PUT", FILTER, 201, {"kind": kind, "capacity": 10}, name=kind)
        contract.call("POST", FILTER + "/add", 200, {"keys": ["a"], "if_absent": True}, name=kind)
        contract.call("POST", FILTER + "/remove", 200, {"key": "a"}, name=kind)
        contract.call("POST", FILTER + "/remove", 200, b"a\n", name=kind, headers=TEXT)
    urls = {"normalize": "url", "sort_query": True, "drop_params": ["utm_*"]}
    contract.call("PUT", FILTER, 201, urls, name="urls")
    for body in [{"key": "HTTP://a"}, {"keys": ["b", 7]}]:
        contract.call("POST", FILTER + "/normalize", 200, body, name="urls")
    contract.call("POST", FILTER + "/merge", 200, {"from": "g"})
    file = contract.call("GET", FILTER + "/export", 200).body
    contract.call("GET", FILTER + "/export", 304, headers={"If-None-Match": "*"})
    contract.call("PUT", FILTER + "/import", 201, file, name="copy")
    contract.call("PUT", FILTER + "/import", 200, file, name="copy", query="?replace=true")
    contract.call("PATCH", FILTER, 200, {"capacity": 20, "max_memory": None, "ttl": 600})
    contract.call("GET", FILTER, 200)
    contract.call("GET", "/v1/filters", 200, query="?limit=1")
    contract.call("POST", "/v1/snapshot", 200)
    server.add("g", make_keys(10))
    server.wait_for_log("alert firing: FilterFull")
    for path in ["/v1/filters", "/v1/alerts", "/metrics", "/openapi.json", "/", "/healthz",
                 "/readyz", "/v1/server", FILTER + "/forecast"]:
        contract.call("GET", path, 200)
    for file in (REPOSITORY / "service/http/page").iterdir():
        path = "/" if file.name == "index.html" else f"/page/{file.name}"
        assert contract.call("GET", path, 200).body == file.read_bytes()
    contract.call("POST", "/v1/size", 200, {"capacity": 10})
    contract.call("POST", FILTER + "/clear", 200)
    contract.call("DELETE", FILTER, 204)
    assert contract.seen == contract.successes()


def test_refusals_and_damaged_filters_match_the_document(server):
    contract = Contract(server)
    server.create("f", capacity=10, when_full="reject")
    contract.call("PUT", FILTER, 400, {"fpr": 2})
    contract.call("PUT", FILTER, 415, {}, headers={"Content-Encoding": "gzip"})
    contract.call("GET", FILTER, 403, headers={"Sec-Fetch-Site": "cross-site"})
    contract.call("GET", FILTER, 404, name="unknown")
    contract.call("PUT", FILTER, 409, {"capacity": 11})
    contract.call("PATCH", FILTER, 409, {"capacity": 9})
    contract.call("POST", FILTER + "/add", 409, {"key": "a", "renew": True})
    contract.call("POST", FILTER + "/remove", 409, {"key": "a"})
    contract.call("POST", FILTER + "/merge", 404, {"from": "unknown"})
    contract.call("PUT", FILTER + "/import", 409, server.export("f"))
    contract.call("POST", FILTER + "/add", 507, {"keys": make_keys(100)})
    contract.call("POST", FILTER + "/add", 404, {"key": "a"}, name="g", query="?create=false")
    contract.call("POST", FILTER + "/add", 200, {"key": "a"}, headers={"Idempotency-Key": "1"})
    contract.call("POST", FILTER + "/add", 422, {"key": "b"}, headers={"Idempotency-Key": "1"})
    server.snapshot()
    server.stop()
    server.files("filter-*")[0].unlink()
    server.start()
    contract.call("POST", FILTER + "/check", 503, {"key": "a"})
    assert "error" in contract.call("GET", "/v1/filters", 200).json()["filters"][0]


def test_just_the_operations_marked_as_open_need_no_token(serve, home):
    (home / "tokens").write_text("admin-secret\n")
    server = serve("--token-file", home / "tokens", token="admin-secret")
    for template, operations in server.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            reply = server.with_token(None).request(method.upper(), template.format(name="f"))
            assert reply.status == (200 if operation.get("security") == [] else 401), template
