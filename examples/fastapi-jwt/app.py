"""A FastAPI app with a login route, and an agent that only those who have logged in can use."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from accounts import issue_token, user_of
from desk import agent
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

from agui_server import Caller, Server


def authenticate(request: Request) -> Caller | None:
    """Runs for every request to the agent, resumes included. None gives 401."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    user = user_of(token) if scheme.lower() == "bearer" else None
    return Caller(user.name, deps=user) if user else None


server = Server(agent, authenticate=authenticate, playground=True)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    await server.close()


app = FastAPI(lifespan=lifespan)
app.mount("/ai", server)


class Login(BaseModel):
    username: str
    password: str


@app.post("/login")
def login(form: Login) -> dict[str, str]:
    token = issue_token(form.username, form.password)
    if token is None:
        raise HTTPException(401, "Wrong name or password.")
    return {"access_token": token, "token_type": "bearer"}
