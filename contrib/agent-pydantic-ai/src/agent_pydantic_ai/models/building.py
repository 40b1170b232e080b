"""Making the model that the settings describe."""

from inspect import signature
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from minimal_agent import ConfigError
from minimal_agent.llm import Endpoint

# Given a key, these send no other credential. So a file that sets an address gains none of the user's.
_TAKE_AN_ADDRESS = ("google", "google-cloud", "bedrock")
_CLOUD_ARGUMENTS = {
    "bedrock": {"region": "region_name", "profile": "profile_name", "timeout": "aws_read_timeout"},
    "google-cloud": {"region": "location", "project": "project"},
}


def build(vendor: str, endpoint: Endpoint) -> Model:
    """This blocks: it imports the vendor's library, which may look for credentials."""
    try:
        return infer_model(f"{vendor}:{endpoint.model}", lambda name: _provider(name, endpoint))
    except (ImportError, UserError, ValueError) as error:
        raise ConfigError(f"The backend {endpoint.backend} cannot be used: {error}") from None


def _provider(vendor: str, endpoint: Endpoint) -> Provider[Any]:
    if endpoint.base_url and not (endpoint.api_key and vendor in _TAKE_AN_ADDRESS):
        raise UserError(
            f"base_url is taken only together with an api_key, and only for {', '.join(_TAKE_AN_ADDRESS)}. "
            "Set the address in the vendor's own environment variable, or pass a model to as_llm()."
        )
    if endpoint.key_function or endpoint.client or endpoint.auth:
        raise UserError(
            "it takes no client, auth or key function. Give those to a model, and that to as_llm()."
        )
    names = {"api_key": "api_key", "base_url": "base_url"} | _CLOUD_ARGUMENTS.get(vendor, {})
    given = {theirs: value for ours, theirs in names.items() if (value := getattr(endpoint, ours))}
    if endpoint.api_key and given.keys() & {"location", "project"}:
        raise UserError("an api_key goes with no region or project. Set one or the other.")
    kind = infer_provider_class(vendor)
    if unknown := given.keys() - signature(kind).parameters.keys():
        raise UserError(f"it takes no {min(unknown)}.")
    return kind(**given)
