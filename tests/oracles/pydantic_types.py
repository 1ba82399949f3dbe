"""Draws Pydantic models from a seed. With no input it prints their schemas, and with replies, Pydantic's complaints."""

import datetime
import enum
import ipaddress
import json
import pathlib
import random
import sys
import uuid
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, create_model

Colour = enum.Enum("Colour", {"red": "red", "green": "green"})
Cat = create_model("Cat", kind=(Literal["cat"], ...), lives=(pydantic.PositiveInt, ...))
Dog = create_model("Dog", kind=(Literal["dog"], ...))


class Tree(pydantic.BaseModel):
    branches: list["Tree"]


LEAVES = [
    *(str, int, float, bool, bytes, None, Any, Colour, Tree, Literal["a", 1], pathlib.Path, pydantic.SecretStr),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, pydantic.AwareDatetime),
    *(uuid.UUID, pydantic.UUID4, pydantic.AnyUrl, pydantic.Base64Bytes, pydantic.FiniteFloat, pydantic.NegativeFloat),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Interface, pydantic.IPvAnyAddress),
    *(set[bool], set[Colour], frozenset[str], dict[Colour, bool], dict[uuid.UUID, bool]),
    dict[Annotated[str, Field(pattern=r"^[a-c]{2}$")], bool],
    dict[Annotated[str, Field(min_length=2, max_length=4)], bool],
    Annotated[int, Field(ge=-(2**63), le=2**63 - 1)],
    Annotated[int, Field(gt=3, lt=90, multiple_of=7)],
    Annotated[float, Field(gt=0, le=0.5)],
    Annotated[float, Field(gt=-0.25, lt=0)],
    Annotated[str, Field(min_length=2, max_length=5)],
    Annotated[str, Field(pattern=r"(?i)^[a-z]{2}-\d{3}$")],
    Annotated[Cat | Dog, Field(discriminator="kind")],
]
WRAPPERS = [
    lambda inner: inner,
    lambda inner: list[inner],
    lambda inner: dict[str, inner],
    lambda inner: tuple[inner, bool],
    lambda inner: Annotated[list[inner], Field(min_length=1, max_length=2)],
    lambda inner: create_model("Inner", value=(inner, ...), note=(str | None, None)),
]
FIELDS = 3


def models(seed):
    """Every leaf is used, so that no seed passes by luck."""
    draws = random.Random(seed)
    fields = [(draws.choice(WRAPPERS)(leaf), ...) for leaf in draws.sample(LEAVES, len(LEAVES))]
    groups = [fields[start : start + FIELDS] for start in range(0, len(fields), FIELDS)]
    return [create_model("Reply", **dict(zip("abc", group, strict=False))) for group in groups]


def complaints(model, replies):
    for reply in replies:
        try:
            model.model_validate_json(reply)
        except pydantic.ValidationError as error:
            yield f"{reply}: {error}"


drawn = models(int(sys.argv[1]))
if sent := sys.stdin.read():
    print(json.dumps([fault for pair in zip(drawn, json.loads(sent), strict=True) for fault in complaints(*pair)]))
else:
    print(json.dumps([model.model_json_schema() for model in drawn]))
