"""Serves the small environment that its argument names, with OpenEnv's own package. It prints its port."""

import socket
import sys

import uvicorn
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation
from pydantic import Field, field_validator


class Move(Action):
    by: int = Field(ge=1, le=2)


class Count(Observation):
    left: int


class Counter(Environment):
    def reset(self, seed=None, episode_id=None, **_):
        self.left = 2 + seed % 3
        return Count(left=self.left, metadata={"secret": 1})

    def step(self, action, timeout_s=None, **_):
        self.left -= action.by
        return Count(left=self.left, done=self.left <= 0, reward=float(self.left == 0))

    @property
    def state(self):
        return State()


class Place(Action):
    square: int

    @field_validator("square")
    @classmethod
    def on_board(cls, square):
        if square < 0:
            raise ValueError("Off the board.")
        return square


class Board(Counter):
    def reset(self, seed=None, episode_id=None, **_):
        return Observation(metadata={"free": [1]})

    def step(self, action, timeout_s=None, **_):
        if action.square == 9:
            return Observation(metadata={"bug": object()})
        raise ValueError(f"Square {action.square} is taken.")


class Quiz(MCPEnvironment):
    def __init__(self):
        tools = FastMCP("quiz")

        @tools.tool
        def double(n: int) -> int:
            """Doubles n."""
            return 2 * n

        super().__init__(tools)

    def reset(self, seed=None, episode_id=None, **_):
        return Observation(metadata={"question": "What is 2 doubled?"})

    async def step_async(self, action, timeout_s=None, **_):
        observation = await super().step_async(action)
        if getattr(action, "arguments", None) == {"n": 2}:
            observation.reward, observation.done = 1.0, True
        return observation

    def _step_impl(self, action, timeout_s=None, **_):
        return Observation()

    @property
    def state(self):
        return State()


class OwnCall(CallToolAction):
    """As FinQA has."""


ENVIRONMENTS = {
    "counter": (Counter, Move, Count),
    "board": (Board, Place, Observation),
    "quiz": (Quiz, CallToolAction, CallToolObservation),
    "quiz-subclass": (Quiz, OwnCall, CallToolObservation),
}

listening = socket.create_server(("127.0.0.1", 0))
print(listening.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(create_fastapi_app(*ENVIRONMENTS[sys.argv[1]]), log_level="error")).run([listening])
