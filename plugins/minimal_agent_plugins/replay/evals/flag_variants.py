"""The variants that the flags of `eval` and the case file describe together."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.cli.options import flag_settings

from .cases import Suite
from .variants import Variant, variants_of

_COMPARED = ("agent", "model", "prompt", "plugins")
_FOR_ALL = ("backend", "mode", "allow", "max_turns")
VARIANT_FLAGS = ("variant", *_COMPARED, *_FOR_ALL)


def variants_for(suite: Suite, flags: dict[str, Any]) -> list[Variant]:
    """Each chosen variant of the file, under each combination of the flags' values."""
    given = {flag: list(dict.fromkeys(flags[flag])) for flag in _COMPARED if flags[flag]}
    bases = _chosen(suite, flags["variant"])
    replaced = [flag for flag in given if any(getattr(base, flag) is not None for base in bases)]
    if replaced:
        bases = _still_distinct(bases, replaced)
    own_names = bool(suite.variants) and (len(bases) > 1 or not replaced)
    # A name shows what tells the variant from the others, and never hides that a flag replaced something.
    named = [flag for flag in given if len(given[flag]) > 1 or flag in replaced]
    if not named and not own_names:
        named = list(given)
    variants = []
    for base, *values in product(bases, *given.values()):
        choice = dict(zip(given, values, strict=True))
        words = [base.name] if own_names else []
        words += [f"plugins={choice[flag]}" if flag == "plugins" else str(choice[flag]) for flag in named]
        changes = {flag: _value(flag, value) for flag, value in choice.items()}
        variants.append(
            evolve(base, name=" + ".join(words) or base.name, config=_settings(base, flags), **changes)
        )
    return variants


def _chosen(suite: Suite, names: Sequence[str]) -> list[Variant]:
    variants = {each.name: each for each in variants_of(suite)}
    for name in names:
        if name not in variants:
            raise ConfigError(f"There is no variant {name!r}. The file has: {', '.join(variants)}.")
    return [variants[name] for name in dict.fromkeys(names or variants)]


def _still_distinct(variants: list[Variant], replaced: list[str]) -> list[Variant]:
    """Of variants that differ only in what the flags replace, the first."""
    fields = [name for name in (*_COMPARED, "config") if name not in replaced]
    kept = [[getattr(each, name) for name in fields] for each in variants]
    return [each for index, each in enumerate(variants) if kept[index] not in kept[:index]]


def _value(flag: str, value: Any) -> Any:
    if flag == "prompt":
        return _read_prompt(value)
    return [name.strip() for name in value.split(",") if name.strip()] if flag == "plugins" else value


def _read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"The prompt {path} is not UTF-8 text. Save it as UTF-8.") from None


def _settings(base: Variant, flags: dict[str, Any]) -> dict[str, Any]:
    settings = dict(base.config or {})
    for key, value in flag_settings({flag: flags[flag] for flag in _FOR_ALL}).items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    return settings
