"""Whether the packages of an optional extra are installed. Nothing is imported to find out."""

from importlib.util import find_spec

from minimal_agent import MissingExtraError

_MODULES = {
    "automation": ("cronsim", "jinja2", "jsonschema", "tzlocal", "watchfiles"),
    "chat": ("markdown_it", "prompt_toolkit", "rich"),
    "mcp": ("mcp", "tomlkit"),
    "web": ("bs4", "lxml", "markdownify", "w3lib"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(feature: str, extra: str) -> None:
    """Raise `MissingExtraError`, which gives the install command, unless the extra is installed."""
    if not has_extra(extra):
        raise MissingExtraError(feature, extra)
