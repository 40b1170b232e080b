"""For `minimal-agent doctor`."""

from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding

from .api import SearchError
from .config import SearchConfig
from .embedders import require


def check_search(runtime: Runtime) -> list[Finding]:
    kind = runtime.service(SearchConfig).embeddings
    if kind == "off":
        return []
    try:
        require("numpy", *(("onnxruntime", "tokenizers", "huggingface_hub") if kind == "local" else ()))
    except SearchError as error:
        return [Finding("warning", "search", str(error))]
    return [Finding("ok", "search", f"what {kind} embeddings need is installed")]
