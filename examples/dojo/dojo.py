"""The AG-UI Dojo's common features, one agent each. Give them a real model in place of the scripted ones."""

import asyncio

from agui import Agent, Context
from agui.models import ModelRequest, ScriptedModel, ToolCall
from agui_server import Server

STEPS = ["Pick a date", "Book the train", "Pack"]


def calling(name: str, tool: str, /, **arguments: object) -> Agent:
    """An agent whose model calls one tool, if it is offered, and then repeats the result."""

    def script(request: ModelRequest) -> str | ToolCall:
        last = request.messages[-1]
        if last["role"] == "tool":
            return f"Done: {last['content']}"
        return ToolCall(tool, arguments) if any(spec.name == tool for spec in request.tools) else "Hello from agui."

    return Agent(name, model=ScriptedModel(script))


# These three call tools that the page declares in its request.
chat = calling("agentic_chat", "change_background", background="linear-gradient(white, skyblue)")
choosing = calling(
    "human_in_the_loop", "generate_task_steps", steps=[{"description": step, "status": "enabled"} for step in STEPS]
)
haiku = calling(
    "tool_based_generative_ui",
    "generate_haiku",
    japanese=["朝の駅", "傘をたたんで", "春を待つ"],
    english=["Morning at the station", "folding up my umbrella", "I wait for the spring"],
    image_name="Cherry_Blossoms_Sakura_Night_View_City_Lights_Japan.jpg",
    gradient="linear-gradient(white, pink)",
)

weather = calling("backend_tool_rendering", "get_weather", location="Oslo")
planner = calling("agentic_generative_ui", "carry_out", steps=STEPS)
cook = calling("shared_state", "add_ingredient", name="Basil", amount="1 bunch")
writer = calling("predictive_state_updates", "write_document", document="Once upon a time, a parcel came early.")


@weather.tool
def get_weather(location: str) -> dict[str, object]:
    """Made-up weather for a place."""
    return {"city": location, "temperature": 18, "conditions": "sunny", "humidity": 50, "wind_speed": 10}


@planner.tool
async def carry_out(ctx: Context, steps: list[str]) -> str:
    """Show a plan, and work through it."""
    ctx.state["steps"] = [{"description": step, "status": "pending"} for step in steps]
    for step in ctx.state["steps"]:
        await ctx.send_state()
        await asyncio.sleep(0.2)
        step["status"] = "completed"
    return "every step is completed"


@cook.tool
def add_ingredient(ctx: Context, name: str, amount: str) -> str:
    """Add to the recipe on the page."""
    ctx.state.setdefault("recipe", {}).setdefault("ingredients", []).append({"name": name, "amount": amount})
    return f"added {name}"


@writer.frontend_tool(predict_state={"document": "document"})
def write_document(document: str) -> object:
    """Propose a new document, which the person accepts or rejects on the page."""


server = Server(chat, choosing, haiku, weather, planner, cook, writer)
