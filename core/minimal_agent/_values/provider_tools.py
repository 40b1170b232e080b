"""Tools that the model's vendor runs."""

import json
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from attrs import asdict, field, fields_dict, frozen

from ..errors import ConfigError, suggestion


def _plain(definition: Mapping[str, Any]) -> dict[str, Any]:
    if not (isinstance(definition, Mapping) and isinstance(definition.get("type"), str)):
        raise ConfigError('A ProviderTool takes the vendor\'s definition: a dict with a "type".')
    if secret := [key for key in definition if str(key).lower().startswith(("authorization", "headers"))]:
        raise ConfigError(f"A ProviderTool goes on the record, so it cannot hold {secret[0]!r}.")
    try:
        return dict(json.loads(json.dumps(dict(definition), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"A ProviderTool's definition must be plain JSON: {error}.") from None


@frozen
class ProviderTool:
    """A tool that the vendor runs within a model call, such as its web search. No guard sees its uses."""

    definition: dict[str, Any] = field(converter=_plain)
    """As the vendor documents it."""
    backend: str | None = field(default=None, kw_only=True)
    """Offer it only on this backend. Without it, every model that is called must take the tool."""
    max_uses: int | None = field(default=None, kw_only=True)
    """In one model call."""
    usd_per_use: float | None = field(default=None, kw_only=True)
    """In place of the fee that the provider knows."""
    tokens_per_use: int | None = field(default=None, kw_only=True)
    """What a budget allows for one use's result."""
    counted_as: str | None = field(default=None, kw_only=True)
    """Its key in `Usage.tool_uses`, which the provider sets. With none, each call is billed `max_uses`."""

    def __attrs_post_init__(self) -> None:
        for name, count in (("max_uses", self.max_uses), ("tokens_per_use", self.tokens_per_use)):
            if count is not None and (type(count) is not int or count < 1):
                raise ConfigError(f"A ProviderTool's {name} is a whole number above 0, not {count!r}.")
        fee = self.usd_per_use
        if fee is not None and not (type(fee) in (int, float) and 0 <= fee < inf):
            raise ConfigError(f"A ProviderTool's usd_per_use is a number from 0 up, not {fee!r}.")


def as_option(tools: Iterable[ProviderTool | Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Checked, and as plain values for the record. A mapping has the arguments of a `ProviderTool`."""
    made = []
    for each in tools:
        if not isinstance(each, ProviderTool):
            if not (isinstance(each, Mapping) and "definition" in each):
                raise ConfigError(
                    "Each of provider_tools is a ProviderTool, or a table with the vendor's own under "
                    '`definition`, as in definition = {type = "web_search"}.'
                )
            for name in each.keys() - (known := fields_dict(ProviderTool)).keys():
                raise ConfigError(f"A provider tool has no {name!r}. {suggestion(name, known)}")
        tool = each if isinstance(each, ProviderTool) else ProviderTool(**each)
        made.append(asdict(tool, filter=lambda _, value: value is not None, recurse=False))
    return made
