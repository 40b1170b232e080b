"""Where Bedrock and Vertex serve OpenAI's formats."""

import os

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint

_VERTEX_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def vertex_url(region: str) -> str:
    host = _VERTEX_HOSTS.get(region, f"{region}-aiplatform")
    return f"https://{host}.googleapis.com/v1"


def cloud_url(endpoint: Endpoint, responses: bool) -> str:
    if endpoint.base_url:
        return endpoint.base_url
    if endpoint.backend == "bedrock":
        # Only a name for it: the SDK settles the address, since the region may be in an AWS profile.
        return os.environ.get("AWS_BEDROCK_BASE_URL") or "https://bedrock-mantle.api.aws/openai/v1"
    if not endpoint.project:
        raise ConfigError("The vertex backend has no project. Set llm.project, or GOOGLE_CLOUD_PROJECT.")
    region = endpoint.region or "global"
    service = "publishers/openai/v1" if responses else "endpoints/openapi"
    return f"{vertex_url(region)}/projects/{endpoint.project}/locations/{region}/{service}"
