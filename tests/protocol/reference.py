"""Asks the real `@ag-ui/client` what it makes of streams."""

import base64
import json
import subprocess

from tests.support.clients import JS, require_node


def reference_client(streams):
    """For each `{"body": bytes, "messages"?, "state"?}`: the client's `error` (or None), `messages` and `state`."""
    require_node()
    payload = json.dumps([{**stream, "body": base64.b64encode(stream["body"]).decode()} for stream in streams])
    done = subprocess.run(["node", JS / "conformance/reference.mjs"], input=payload.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)
