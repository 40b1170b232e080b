"""The `[search]` table."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, model_validator

from minimal_agent.config import NEEDS_TRUST, Narrow, RelativePath


class SourceConfig(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)

    path: Annotated[str, RelativePath()]
    glob: str = "*"
    description: str = Field("", max_length=300)


class SearchConfig(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)
    needs_trust: ClassVar[bool] = False
    """An untrusted file may name sources in its workspace. What concerns the key is marked."""

    embeddings: Annotated[Literal["off", "local", "provider"], NEEDS_TRUST] = "off"
    model: Annotated[str | None, NEEDS_TRUST] = None
    base_url: Annotated[HttpUrl | None, NEEDS_TRUST] = Field(None, repr=False)
    api_key: Annotated[str | None, NEEDS_TRUST] = Field(None, repr=False)
    usd_per_mtok: Annotated[float | None, NEEDS_TRUST] = Field(None, ge=0)
    rerank: Annotated[bool, NEEDS_TRUST] = False
    rerank_model: Annotated[str | None, NEEDS_TRUST] = None
    wait_seconds: Annotated[float, Narrow()] = Field(15, ge=0)
    sources: dict[str, SourceConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _provider_is_named(self) -> Self:
        if self.embeddings == "provider" and not (self.model and self.base_url):
            raise ValueError('embeddings = "provider" needs model and base_url')
        return self
