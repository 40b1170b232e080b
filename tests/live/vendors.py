"""Running the contract on each vendor that has a key."""

import os

from minimal_agent import LLM
from minimal_agent_plugins.models.api import DEFAULT_MODEL
from tests.live.contract import CLAUSES

# Each backend's key and a cheap model. LIVE_<BACKEND>_MODEL names another model. A backend with no key here
# finds its own credentials, so it runs once that variable is set.
VENDORS = {
    "openai": ("OPENAI_API_KEY", DEFAULT_MODEL),
    "anthropic": ("ANTHROPIC_API_KEY", "claude-haiku-5-5"),
    "gemini": ("GEMINI_API_KEY", "gemini-3.8-flash"),
    "openrouter": ("OPENROUTER_API_KEY", f"openai/{DEFAULT_MODEL}"),
    "deepseek": ("DEEPSEEK_API_KEY", "deepseek-flash"),
    "groq": ("GROQ_API_KEY", "openai/gpt-oss-120b"),
    "mistral": ("MISTRAL_API_KEY", "mistral-small-latest"),
    "xai": ("XAI_API_KEY", "grok-4.7"),
    "together": ("TOGETHER_API_KEY", "openai/gpt-oss-120b"),
    **dict.fromkeys(("azure", "bedrock", "vertex", "ollama", "vllm", "llamacpp"), (None, None)),
}


async def run(backends):
    """Print a line for each clause and each skipped vendor. True if something ran, and all of it passed."""
    # These apply to any backend, so one vendor's key could go to another's address.
    for name in ("LLM_BACKEND_API_KEY", "LLM_BACKEND_BASE_URL"):
        os.environ.pop(name, None)
    passed = failed = 0
    for backend in backends:
        key, default = VENDORS[backend]
        variable = f"LIVE_{backend.upper()}_MODEL"
        model = os.environ.get(variable) or default
        if not model or (key and not os.environ.get(key)):
            print(f"skipped {backend}: {key or variable} is not set")
            continue
        for clause in CLAUSES:
            name = f"{backend}:{model} {clause.__name__.replace('_', ' ')}"
            try:
                await clause(LLM(model, backend=backend, timeout=120))
            except Exception as error:
                failed += 1
                print(f"FAILED  {name}: {type(error).__name__}: {error}", flush=True)
            else:
                passed += 1
                print(f"ok      {name}", flush=True)
    print(f"{passed} passed, {failed} failed" if passed or failed else "Nothing ran: no vendor has a key.")
    return passed > 0 and not failed
