"""`agui serve`: serves agents named as targets, an assistant over MCP servers, or the demo."""

import argparse
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agui_server.app import Server
from agui_server.errors import SetupError
from agui_server.launch.approvers import Approvers, add_approver_flag
from agui_server.launch.flags import add_server_flags
from agui_server.launch.process import launch
from agui_server.launch.targets import load_target, target_file

if TYPE_CHECKING:
    from agui.models import Model

SCRIPTED_NOTE = (
    'The demo\'s model is scripted, so it needs no key. Try "Refund order A1".\n'
    "For a real model, add --model NAME [--base-url URL]."
)
SCENARIOS_NOTE = "Each scenario is an agent. For their names, run: agui scenarios list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="TARGET",
        help="app.py:agent or package.module:agent; an agent, a list of them or a Server. With none, the demo",
    )
    parser.add_argument(
        "--model", metavar="NAME", help="a real model for --mcp or the demo; OpenAI's needs OPENAI_API_KEY"
    )
    parser.add_argument(
        "--base-url",
        metavar="URL",
        help="that model's API, if not OpenAI's. It is sent no key; for one that needs a key, set OPENAI_BASE_URL",
    )
    parser.add_argument("--scenarios", action="store_true", help="serve fixed streams to test a client against")
    parser.add_argument("--mcp", metavar="FILE", help="serve an assistant over the MCP servers of this mcp.json")
    parser.add_argument("--name", help="the assistant's name (assistant)")
    parser.add_argument("--instructions", metavar="TEXT", help="the assistant's instructions")
    parser.add_argument(
        "--allow", action="append", default=[], metavar="PATTERN", help="MCP tools that run unasked; all others ask"
    )
    add_approver_flag(parser)
    add_server_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.base_url and not args.model:
        raise SetupError("--base-url needs --model NAME")
    if args.mcp is None:
        for flag in ("name", "instructions", "allow"):
            if getattr(args, flag):
                raise SetupError(f"--{flag} needs --mcp FILE")
    elif args.targets or args.scenarios:
        raise SetupError("--mcp takes no target and no --scenarios. In your own agent, use Agent(tools=[MCP(...)])")
    elif not args.model:
        raise SetupError("--mcp needs --model NAME")
    if args.model and args.targets:
        raise SetupError("--model is for the demo. Your own agent gets its model in code: Agent(..., model=...)")
    if args.scenarios and (args.targets or args.model or args.approver):
        raise SetupError("--scenarios takes no target, no --model and no --approver")
    folders = [file.resolve().parent for file in map(target_file, args.targets) if file]
    note = SCENARIOS_NOTE if args.scenarios else "" if args.targets or args.model else SCRIPTED_NOTE
    return launch(build, args, watch=folders, note=note)


def build(args: argparse.Namespace) -> Server:
    if args.scenarios:
        from agui_server.scenario_server import ScenarioServer

        return ScenarioServer()
    if args.mcp is not None:
        from agui_server.launch.assistant import make_assistant

        # The inbox needs durable mode, so here it is on unless AGUI_DURABLE says otherwise.
        return Server(make_assistant(args, _model(args)), durable=None if os.environ.get("AGUI_DURABLE") else True)
    approvers = Approvers(args.approver)
    server = _of_targets(args, approvers)
    approvers.apply(server._sources.values())
    return server


def _of_targets(args: argparse.Namespace, approvers: Approvers) -> Server:
    if not args.targets:
        return _demo(args)
    agents = [agent for target in args.targets for agent in load_target(target, approvers.source_of)]
    for agent in agents:
        if isinstance(agent, Server):
            if len(agents) > 1:
                raise SetupError("A target that is a Server must be the only one; pass it the other agents")
            return agent
    return Server(*agents)


def _demo(args: argparse.Namespace) -> Server:
    from agui_server.demo import make_demo
    from agui_server.demo.people import DemoServer

    model = _model(args) if args.model else None
    return Server(make_demo(model)) if args.approver else DemoServer(model)


def _model(args: argparse.Namespace) -> "Model":
    try:
        return named_model(args.model, args.base_url)
    except ValueError as error:
        raise SetupError(f"--model or --base-url: {error}") from None


def named_model(name: str, base_url: str | None) -> "Model":
    """The Responses API for OpenAI itself, whose models take tools no other way; chat completions for the rest."""
    from agui.models import OpenAIChat, OpenAIResponses

    model = OpenAIResponses(name, base_url=base_url)
    route = urlsplit((base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()).path.rstrip("/")
    needs_it = model.provider == "openai" or model._profile.chat_refuses_tools or route.endswith("/responses")
    return model if needs_it else OpenAIChat(name, base_url=base_url)
