"""Listens, says where, and runs uvicorn."""

import argparse
import errno
import gc
import inspect
import os
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from agui._version import __version__
from agui_server.app import Server
from agui_server.browsers import is_loopback
from agui_server.cli import YOUNG_OBJECTS
from agui_server.discovery import agent_path
from agui_server.errors import SetupError
from agui_server.launch.connection import Connection
from agui_server.logs import log_to_stderr, logger

BACKLOG = 4096
STARTUP_FAILURE = 3
"""The exit status after which uvicorn, from 0.50 on, does not start a worker again."""
MAX_AGENTS_ANNOUNCED = 12
IDLE_CONNECTION_SECONDS = 75
"""Longer than the 60 s for which load balancers reuse a connection, so that they are the ones to close it."""

Build = Callable[[argparse.Namespace], Server]


def launch(build: Build, args: argparse.Namespace, *, watch: Sequence[Path] = (), note: str = "") -> int:
    """Serve `build(args)` until a signal. Each worker calls `build` again, so it is a module's function."""
    if args.reload and args.workers > 1:
        raise SetupError("--reload runs one worker; leave out --workers")
    _raise_open_file_limit()
    with _listen(args.host, args.port) as listener:
        local = is_loopback(listener.getsockname()[0])
        _export_flags(args, local=local)
        server = _prepare(build, args)
        if not local and not server._authenticator.required:
            logger.warning("Anyone who can reach this port can run the agents. Set AGUI_API_KEYS to require a key.")
        print(_announcement(server, listener, note), flush=True)
        in_children = args.reload or args.workers > 1
        config = uvicorn.Config(
            partial(_prepare_child, build, args) if in_children else server,
            factory=in_children,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="on",
            workers=args.workers,
            backlog=BACKLOG,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=IDLE_CONNECTION_SECONDS,
            timeout_graceful_shutdown=int(server._settings.shutdown_grace) + 3,
        )
        config.reload_dirs = list(dict.fromkeys([Path.cwd(), *watch]))
        return _run(config, listener, reload=args.reload)


def _run(config: uvicorn.Config, listener: socket.socket, *, reload: bool) -> int:
    runner = uvicorn.Server(config)
    if reload:
        from agui_server.launch.reloading import Reloader

        Reloader(config, target=runner.run, sockets=[listener]).run()
        return 0
    if config.workers > 1:
        # Before 0.51, uvicorn has to be told what a worker runs.
        older: dict[str, Any] = {"target": runner.run} if "target" in inspect.signature(Multiprocess).parameters else {}
        supervisor = Multiprocess(config, sockets=[listener], **older)
        supervisor.run()
        return int(any(worker.process.exitcode == STARTUP_FAILURE for worker in supervisor.processes))
    with suppress(KeyboardInterrupt):
        runner.run([listener])
    return int(not runner.started)


def _export_flags(args: argparse.Namespace, *, local: bool) -> None:
    """As variables, flags reach the workers, and a `Server` that the target builds for itself."""
    os.environ["WEB_CONCURRENCY"] = str(args.workers)
    if args.playground is not None:
        os.environ["AGUI_PLAYGROUND"] = str(int(args.playground))
    elif not os.environ.get("AGUI_PLAYGROUND"):
        os.environ["AGUI_PLAYGROUND"] = str(int(local))


def _prepare(build: Build, args: argparse.Namespace) -> Server:
    log_to_stderr(args.log_level, args.log_format)
    server = build(args)
    Connection.patience = server._settings.client_timeout
    gc.freeze()  # what is loaded by now stays, so collections need not visit it
    return server


def _prepare_child(build: Build, args: argparse.Namespace) -> Server:
    gc.set_threshold(YOUNG_OBJECTS)  # A worker is a new interpreter.
    try:
        return _prepare(build, args)
    except SetupError as error:
        print(f"agui: {error}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)


def _listen(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} on {host} is in use. Stop what has it, or pass another --port.") from None
        raise SetupError(f"Cannot listen on --host {host} --port {port}: {error.strerror}") from None
    # Accepted sockets inherit this, so no delta waits for an acknowledgement, whatever the event loop.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _raise_open_file_limit() -> None:
    """A stream takes one socket for its client and one for its model, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _announcement(server: Server, listener: socket.socket, note: str) -> str:
    host, port = listener.getsockname()[:2]
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    base = _url(reachable, port)
    rows = [("Playground", f"{base}/")] if server._settings.playground else []
    if len(server.agents) > MAX_AGENTS_ANNOUNCED:
        rows.append((f"{len(server.agents)} agents", f"{base}/agents"))
    else:
        rows += [(f"Agent {name}", base + agent_path(name)) for name in server.agents]
    rows.append(("Access", "needs credentials" if server._authenticator.required else "open, with no API key"))
    width = max(len(label) for label, _ in rows)
    lines = [f"agui {__version__} listening on {_url(host, port)} (Ctrl+C stops it)", ""]
    lines += [f"  {label:<{width}}  {value}" for label, value in rows]
    return "\n".join([*lines, *(["", note] if note else []), ""])


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
