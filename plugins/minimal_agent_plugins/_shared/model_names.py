"""A model's name as people type it."""

from minimal_agent import Backend


def llm_table(name: str) -> dict[str, str]:
    """The `[llm]` keys of "MODEL" or "BACKEND:MODEL". A model's own name may have a colon: "llama3:8b"."""
    backend, _, model = name.partition(":")
    return {"backend": backend, "model": model} if model and backend in list(Backend) else {"model": name}
