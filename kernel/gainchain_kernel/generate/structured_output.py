"""Holds a sample to a JSON schema: llguidance says which tokens may follow, and bounds here make the reply end."""

import re
from functools import lru_cache
from typing import Any

import numpy
import torch
from torch import Tensor

from ..protocol.messages import BadSchemaError

STRING_TOKENS = 512
NUMBER_CHARACTERS = 20
ITEMS = 256
CLOSING_FROM = 0.75
"""The share of a reply's tokens after which strings, arrays and objects close as soon as they may."""
# White space is fixed, so that a model can't get lost in it.
LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# A double would round these to infinity, or up to a bound that is exclusive.
BEYOND_A_DOUBLE = re.compile(rb"[eE]\+?\d{3}|^(?=.*\.).*(9\.?){15}")
NEARLY_BEYOND = re.compile(rb"\d[eE]|(9\.?){10}")
QUOTE, BACKSLASH, COMMA = b'"\\,'


class Schemas:
    """Compiled schemas for one tokenizer. llguidance is imported here, since it is installed on first use."""

    def __init__(self, definition: str, end_token: int) -> None:
        try:
            import llguidance
        except ImportError as error:
            raise BadSchemaError("a schema needs llguidance. Install it in GAINCHAIN_PYTHON's environment") from error
        self.library = llguidance
        self.tokenizer = llguidance.LLTokenizer(definition, eos_token=end_token)
        self.closers = {mark: self.tokenizer.greedy_tokenize(mark)[0] for mark in '"]},'}
        self.matcher = lru_cache(maxsize=32)(self._compile)

    def _compile(self, schema: str) -> Any:
        matchers = self.library.LLMatcher
        # The controller validates each reply, so a keyword that llguidance lacks is no reason to refuse.
        grammar = matchers.grammar_from_json_schema(schema, defaults={"lenient": True}, overrides=LAYOUT)
        matcher = matchers(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise BadSchemaError(" ".join(matcher.get_error().split())[:300])
        return matcher


class Guide:
    """One sample's state in a schema. A bound only picks among the tokens that the schema allows."""

    def __init__(self, schemas: Schemas, schema: str, most_tokens: int, string_tokens: int | None) -> None:
        self.schemas = schemas
        self.matcher = schemas.matcher(schema).deep_copy()
        self.until_closing = int(most_tokens * CLOSING_FROM)
        self.string_tokens = string_tokens or STRING_TOKENS
        self.in_string: int | None = None
        """The number of tokens in the open string."""
        self.is_escaped = False
        self.number = b""
        """The open number, so far."""
        self.commas: list[int] = []
        """The number of commas in each open array or object."""

    @property
    def has_failed(self) -> bool:
        """llguidance gives up on a schema that is too complex only when it reaches that part."""
        return bool(self.matcher.is_error())

    def _due(self) -> str:
        """The marks that would end what has gone on for too long, best first."""
        is_late = self.until_closing <= 0
        if self.in_string is not None:
            return '"' if is_late or self.in_string >= self.string_tokens else ""
        if is_late or (self.commas and self.commas[-1] >= ITEMS - 1):
            return "]},"
        return ",]}" if len(self.number) >= NUMBER_CHARACTERS else ""

    def allowed(self, size: int) -> Tensor:
        bits = numpy.frombuffer(self.matcher.compute_bitmask(), numpy.uint8)
        mask = numpy.unpackbits(bits, count=size, bitorder="little").view(bool)
        if NEARLY_BEYOND.search(self.number):
            tokens = numpy.flatnonzero(mask).tolist()
            spelt = self.schemas.tokenizer.decode_bytes
            beyond = [token for token in tokens if BEYOND_A_DOUBLE.search(self.number + spelt([token]))]
            if len(beyond) < len(tokens):
                mask[beyond] = False
        closer = next((token for token in map(self.schemas.closers.__getitem__, self._due()) if mask[token]), None)
        if closer is not None:
            mask[:] = False
            mask[closer] = True
        return torch.from_numpy(mask)

    def advance(self, token: int) -> None:
        self.matcher.consume_token(token)
        self.until_closing -= 1
        if self.in_string is not None:
            self.in_string += 1
        for byte in self.schemas.tokenizer.decode_bytes([token]):
            if self.in_string is not None:
                if byte == QUOTE and not self.is_escaped:
                    self.in_string = None
                self.is_escaped = byte == BACKSLASH and not self.is_escaped
                continue
            self.number = self.number + bytes([byte]) if byte in b"0123456789.eE+-" else b""
            if byte == QUOTE:
                self.in_string = 0
            elif byte in b"[{":
                self.commas.append(0)
            elif self.commas and byte in b"]}":
                self.commas.pop()
            elif self.commas and byte == COMMA:
                self.commas[-1] += 1
