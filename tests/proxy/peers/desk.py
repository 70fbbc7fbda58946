"""What the Python peers share: the model's address, a ledger of the refunds that really ran, and a way to listen."""

import json
import os
import socket

import uvicorn

MODEL_URL = os.environ["MODEL_URL"]
PROMPT = "You are a support desk agent."


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id}: delivered"


def issue_refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(json.dumps([order_id, amount]) + "\n")
    return f"refunded {amount} on {order_id}"


def serve(app):
    """Listen on a free port, and print the URL for whoever started this process."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])
