"""Node-RED, from its makers' npm package: a flow that is deployed, and then answers requests itself."""
import json

from harness import wait_for
from harness.software import node, npm

FLOW = [
    {"id": "tab", "type": "tab"},
    {"id": "in", "z": "tab", "type": "http in", "method": "get", "url": "/list", "wires": [["text"]]},
    {"id": "text", "z": "tab", "type": "template", "template": "buy milk", "wires": [["out"]]},
    {"id": "out", "z": "tab", "type": "http response"},
]


def test_node_red(install, live_a_day):
    folders = {"/opt/node": node(), "/opt/node-red": npm("node_red", ["node-red@5"])}
    site = install("flows", "Node-RED", folders=folders)
    assert site.post("/flows", json.dumps(FLOW), {"Content-Type": "application/json"}).status == 204
    wait_for(lambda: site.get("/list").status == 200, "the flow to start")

    def read():
        answer = site.get("/list")
        assert answer.text == "buy milk", answer

    live_a_day(site, read)
