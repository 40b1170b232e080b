"""Where Bedrock and Vertex serve OpenAI's formats."""

import os

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint


def cloud_url(endpoint: Endpoint, responses: bool) -> str:
    if endpoint.base_url:
        return endpoint.base_url
    if endpoint.backend == "bedrock":
        # Only a name for it: the SDK settles the address, since the region may be in an AWS profile.
        return os.environ.get("AWS_BEDROCK_BASE_URL") or "https://bedrock-mantle.api.aws/openai/v1"
    if not endpoint.project:
        raise ConfigError("The vertex backend has no project. Set llm.project, or GOOGLE_CLOUD_PROJECT.")
    region = endpoint.region or "global"
    host = "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"
    service = "publishers/openai/v1" if responses else "endpoints/openapi"
    return f"https://{host}/v1/projects/{endpoint.project}/locations/{region}/{service}"
