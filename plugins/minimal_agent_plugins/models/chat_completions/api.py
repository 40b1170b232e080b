"""What other plugins may build on."""

from .aliases import ArgumentNames, aliased_keys, call_alias, tool_alias, tool_name
from .backends import Target
from .citations import annotated, with_sources
from .clouds import vertex_url
from .connection import ChatCompletionsConnection, ChatCompletionsProvider
from .credentials import Credentials, KeyFunction, require
from .encoder import ChatCompletionsEncoder
from .events import EventConnection, EventReader, split_as, supported_options
from .failures import broken, refusal
from .pieces import PieceCache
from .reply import Reply
from .schemas import rewrite_schema
from .sending import Body
from .token_errors import LOGINS, unavailable
from .wire import as_count, as_list, as_object, as_text, dump

__all__ = [
    "BACKENDS",
    "LOGINS",
    "ArgumentNames",
    "Body",
    "ChatCompletionsConnection",
    "ChatCompletionsEncoder",
    "Credentials",
    "EventConnection",
    "EventReader",
    "KeyFunction",
    "PieceCache",
    "Reply",
    "Target",
    "aliased_keys",
    "annotated",
    "as_count",
    "as_list",
    "as_object",
    "as_text",
    "broken",
    "call_alias",
    "dump",
    "refusal",
    "require",
    "rewrite_schema",
    "split_as",
    "supported_options",
    "tool_alias",
    "tool_name",
    "unavailable",
    "vertex_url",
    "with_sources",
]

BACKENDS = ChatCompletionsProvider.backends
