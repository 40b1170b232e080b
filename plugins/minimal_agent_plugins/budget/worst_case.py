"""The most that a call can come to."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from minimal_agent.llm import FilePart, ImagePart, PlannedCall, ProviderTool, Usage

from .ledger import Spend, Unit

DEFAULT_OUTPUT = 8192
LEAST_OUTPUT = 16
"""The least that OpenAI's Responses API accepts."""
_LEAST_THOUGHT = 1024
"""Anthropic's smallest thinking budget. With less, other models too spend the whole reply on thinking."""
_TEMPLATE_TOKENS = 32
_CLAUDE_TOOL_PROMPT_TOKENS = 800
_IMAGE_TOKENS = 16_000
_GPT_4O_MINI_IMAGE_TOKENS = 50_000
_WINDOWS = 128_000, 1_000_000
"""The least assumed, and what is assumed of an unknown one."""
_LISTED_TIERS = (None, "auto", "default", "standard", "standard_only", "on_demand", "flex")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def unpriced_tier(call: PlannedCall) -> str | None:
    """A service tier that may cost more than the table says, unless the user has priced the model."""
    tier, own = call.request.extra.get("service_tier"), call.llm.settings
    is_priced = own.input_usd_per_mtok is not None and own.output_usd_per_mtok is not None
    return None if is_priced or tier in _LISTED_TIERS else str(tier)


class WorstCase:
    def __init__(self, call: PlannedCall) -> None:
        extra, facts = call.request.extra, call.facts
        self._cost = (lambda usage: None) if unpriced_tier(call) else facts.cost
        self._caches_for_an_hour = bool(extra) and "'1h'" in repr(extra)  # a `cache_control` with that `ttl`
        self._replies = int(extra.get("n") or call.request.options.get("n") or 1)
        self.input, text_bytes = _input_bound(call)
        self._tools = call.request.provider_tools
        self._fees: float | None = 0
        if self._tools:
            self.input, self._fees = _with_uses(self.input, self._tools)
        thinking = extra.get("thinking")
        thought = thinking.get("budget_tokens", 0) if isinstance(thinking, Mapping) else 0
        default = facts.max_output_tokens or DEFAULT_OUTPUT + thought
        if facts.context_window:
            # Some servers refuse a limit that does not fit beside the prompt.
            default = min(default, max(facts.context_window - text_bytes, facts.context_window // 8, 1))
        self.wanted: int = call.max_output_tokens or default
        self.least: int = min(self.wanted, LEAST_OUTPUT + (thought or _least_thought(extra)))
        # `extra` goes over whatever a gate sets, so a limit there cannot be lowered.
        if fixed := [int(extra[name]) for name in _LIMIT_FIELDS if extra.get(name)]:
            self.wanted = self.least = max(fixed)
        self.most = self._at(self.wanted)

    def at(self, output_limit: int) -> Spend:
        return self.most if output_limit == self.wanted else self._at(output_limit)

    def _at(self, output_limit: int) -> Spend:
        output = output_limit * self._replies
        usd = self._highest_cost(output)
        usd = None if usd is None or self._fees is None else usd + self._fees
        return Spend(1, self.input, 0, output, usd or 0, int(usd is None))

    def usage(self, output: int, counted: Usage | None) -> Usage:
        """The most that a reply of so many tokens came to. Input that was `counted` is exact, unless
        the vendor's tools added to it. The gateway adds their fees.
        """
        if self._tools or not (counted and counted.prompt_tokens):
            return Usage(
                prompt_tokens=self.input,
                completion_tokens=output,
                total_tokens=self.input + output,
                cost_usd=self._highest_cost(output),
            )
        total = counted.prompt_tokens + output
        usage = counted.model_copy(update={"completion_tokens": output, "total_tokens": total, "passes": ()})
        return usage.model_copy(update={"cost_usd": self._cost(usage)})

    def _highest_cost(self, output: int) -> float | None:
        prices = [
            self._cost(
                Usage(
                    prompt_tokens=self.input,
                    completion_tokens=output,
                    cache_write_tokens=cached,
                    cache_write_1h_tokens=cached if self._caches_for_an_hour else None,
                    reasoning_tokens=thought,
                )
            )
            for cached in (None, self.input)
            for thought in (None, output)
        ]
        return None if None in prices else max(price or 0 for price in prices)

    def affordable(self, unit: Unit, room: float) -> int:
        """The highest output limit that fits, or 0."""
        if self.at(self.wanted).amount.of(unit) <= room:
            return self.wanted
        limits = range(self.least, self.wanted)
        fitting = bisect_left(limits, True, key=lambda limit: self.at(limit).amount.of(unit) > room)
        return limits[fitting - 1] if fitting else 0


def _with_uses(prompt: int, tools: Sequence[ProviderTool]) -> tuple[int, float | None]:
    """Input tokens and fees. After each use the model reads the prompt again, with the results so far."""
    uses = left = sum(tool.max_uses or 1 for tool in tools)
    tokens = prompt * (uses + 1)
    for tool in sorted(tools, key=lambda each: -(each.tokens_per_use or 0)):
        own = tool.max_uses or 1
        tokens += (tool.tokens_per_use or 0) * (own * left - own * (own - 1) // 2)
        left -= own
    fees = [tool.usd_per_use for tool in tools]
    # Responses bounds only the sum of the uses, so all may go to the tool with the highest fee.
    return tokens, None if None in fees else uses * max(fee or 0 for fee in fees)


def _least_thought(extra: Mapping[str, object]) -> int:
    nested = extra.get("reasoning")
    effort = extra.get("reasoning_effort") or (nested.get("effort") if isinstance(nested, Mapping) else None)
    return _LEAST_THOUGHT if effort and effort != "none" else 0


def _input_bound(call: PlannedCall) -> tuple[int, int]:
    """Tokens at most, and the bytes of text. No token is shorter than a byte."""
    model, text, media, files = call.llm.model.lower(), call.input_bytes, 0, False
    for parts in [each.content for each in call.request.messages if type(each.content) is list]:
        for part in parts:
            inline = ""
            if isinstance(part, ImagePart):
                inline = part.image_url.url if part.image_url.url.startswith("data:") else ""
                media += _GPT_4O_MINI_IMAGE_TOKENS if "gpt-4o-mini" in model else _IMAGE_TOKENS
            elif isinstance(part, FilePart):
                inline, files = part.file.file_data or "", True
            if len(inline) < text:  # an encoder may have left it out
                text -= len(inline)
    tokens = text + media + _TEMPLATE_TOKENS
    if call.request.tools and "claude" in model:
        tokens += _CLAUDE_TOOL_PROMPT_TOKENS
    if files:  # a compressed file's size says nothing of its pages
        window = call.facts.context_window if call.llm.window_trusted else None
        tokens = max(tokens, _WINDOWS[0], window or _WINDOWS[1])
    return tokens, text
