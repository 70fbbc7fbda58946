"""Real server processes on one store."""

from contextlib import ExitStack, contextmanager

from tests.durable.people import bearer, frames_of
from tests.durable.shop import PEOPLE, notes
from tests.server.wire import SECRET, http
from tests.support.redis_server import RedisServer
from tests.support.serving import serving

TARGET = "tests.durable.shop:everything"
SETTINGS = {
    "AGUI_DURABLE": "1",
    "AGUI_SECRET": SECRET,
    "AGUI_API_KEYS": ",".join(f"{name}:{key}" for name, key in PEOPLE.items()),
}


class Replicas:
    """`one` and `other` are two servers on Redis, or twice the same server, whose two workers share SQLite."""

    def __init__(self, one, other, redis=None):
        self.one, self.other, self.redis, self.folder = one, other, redis, one.folder

    def notes(self, name):
        return notes(name, self.folder)

    def touch(self, name):
        (self.folder / name).touch()


@contextmanager
def replicas(kind, folder, **env):
    env |= SETTINGS
    with ExitStack() as stack:
        if kind == "sqlite":
            env["AGUI_STORE"] = f"sqlite:///{folder}/store.db"
            served = stack.enter_context(serving(TARGET, "--workers", 2, env=env, folder=folder))
            yield Replicas(served, served)
        else:
            redis = stack.enter_context(RedisServer())
            env["AGUI_STORE"] = redis.url
            yield Replicas(*(stack.enter_context(serving(TARGET, env=env, folder=folder)) for _ in range(2)), redis)


def call(served, method, path, body=None, who="ann", headers=(), **query):
    url = f"{served.url}/agents/{path}"
    return http.request(method, url, json=body, params=query, headers=bearer(who) | dict(headers))


@contextmanager
def stream(served, agent, body, last_id=None):
    """Yields numbered events as they come. Leaving the block drops the connection."""
    headers = bearer("ann") | ({} if last_id is None else {"Last-Event-ID": str(last_id)})
    with http.stream("POST", served.agent_url(agent), json=body, headers=headers) as response:
        assert response.status_code == 200, response.read()
        yield frames_of(response.iter_lines())
