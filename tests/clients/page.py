"""What the web page declares: its own tools, and for TanStack its definitions of the server's."""

from tests.support.clients import Tool


def fields(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


def as_zod_exports(schema):
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


NOTE = fields(note="string")
OBJECTION = fields(why="string")
PLACE = fields(city="string")
DRAFT = fields(title="string")
VERDICT = fields(ok="boolean")

PICK_COLOR = Tool("pick_color", fields(shade="string"), result={"color": "blue"})
LOCATE = Tool("locate", fields(precision="string"), result={"city": "Oslo"}, approval=True, output=PLACE)
REVIEW = {"name": "review", "request": DRAFT, "answer": VERDICT}

# `amount` is looser than on the server, so that a bad edit gets past the client's own check.
SERVER_TOOLS = [
    Tool("refund", fields(order="string", amount="number"), server=True, approval=True),
    Tool("close_account", fields(account="string"), server=True, approval=True, approve=NOTE, deny=OBJECTION),
    Tool("cancel_trip", fields(trip="string"), server=True, approval=True),
    Tool("private_payout", fields(amount="number"), server=True, approval=True),
    Tool("flash_sale", server=True, approval=True),
    Tool("check_out", server=True, approval=True),
]
