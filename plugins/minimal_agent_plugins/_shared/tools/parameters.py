"""Which of a function's parameters the model fills, and their schema."""

from collections.abc import Container
from functools import cached_property
from typing import Annotated, Any

from attrs import frozen
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from minimal_agent.plugins import Need, is_marked, kinds_of, plugin_of


@frozen(eq=False, slots=False)
class Argument:
    """A parameter that the model fills, unless the agent has a service of its type."""

    name: str
    hint: Any
    default: Any
    """`...` if it has none."""
    keyword_only: bool
    description: str | None

    @cached_property
    def _kinds(self) -> list[Any]:
        return [kind for kind in kinds_of(self.hint) if _is_hashable(kind)]

    @cached_property
    def field(self) -> str:
        reserved = self.name.startswith(("_", "model_")) or hasattr(BaseModel, self.name)
        return f"arg_{self.name}" if reserved else self.name

    def need(self, kind: Any) -> Need:
        return Need(self.name, kind, optional=self.default is not ...)

    def service(self, given: Container[object], provided: Container[object]) -> Any:
        """The type of the service that fills it, or None if the model does."""
        for kind in self._kinds:
            if kind in given:
                return kind
            if not is_model(kind):
                if kind in provided:
                    return kind
            # A plugin's settings are an ordinary argument where they can be passed by position.
            elif self.keyword_only and (kind in provided or plugin_of(kind)):
                return kind
        return None


def input_model(name: str, description: str, arguments: tuple[Argument, ...]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for each in arguments:
        own = FieldInfo.from_annotated_attribute(each.hint, each.default)
        described = Field(alias=each.name, description=own.description or each.description)
        fields[each.field] = (Annotated[each.hint, described], each.default)
    return create_model(
        f"{name}_input", __doc__=description, __config__=ConfigDict(extra="forbid", title=name), **fields
    )


def is_service(argument: Argument) -> bool:
    """Whether it is one in any agent: it says so, it is a plugin's settings, or JSON cannot express it."""
    if is_marked(argument.hint):
        return True
    kind = kinds_of(argument.hint)[0]
    if not isinstance(kind, type) or kind.__module__ in ("builtins", "typing"):
        return False
    if getattr(kind, "lifetime", None) in ("process", "session"):
        return True
    if argument.keyword_only and issubclass(kind, BaseModel) and plugin_of(kind):
        return True
    try:
        create_model("Probe", value=(argument.hint, ...)).model_json_schema()
    except PydanticUserError as error:
        return error.code in ("schema-for-unknown-type", "invalid-for-json-schema")
    return False


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _is_hashable(kind: object) -> bool:
    """An annotation is not if it holds something that is not, as `Annotated` may."""
    try:
        hash(kind)
    except TypeError:
        return False
    return True
