import pytest

from minimal_agent_plugins._shared.answer_schema import type_from_schema
from minimal_agent_plugins.pipelines.values import schema_problem

VALUES = {
    "date": (["2028-02-29"], ["2027-02-29", "tomorrow"]),
    "date-time": (
        ["2027-01-04T10:00:00Z", "2027-01-04t10:00:00.5+01:00"],
        ["2027-01-04", "2027-01-04T10:00:00", "2027-02-30T10:00:00Z", "1700000000"],
    ),
    "time": (["10:00:00Z", "23:59:59-08:00"], ["25:00:00Z", "10:00"]),
    "duration": (["P1DT2H", "P2W"], ["2 days", "P", "01:00:00"]),
    "email": (["a@example.com"], ["nobody"]),
    "ipv4": (["10.0.0.1"], ["10.0.0.256"]),
    "ipv6": (["::1"], ["10.0.0.1"]),
    "uri": (["https://example.com/a?b", "urn:isbn:1"], ["example.com", "https://example.com/a b"]),
    "uuid": (["123e4567-e89b-12d3-a456-426614174000"], ["123"]),
    "of-my-own": (["anything"], []),
}


@pytest.mark.parametrize("name", VALUES)
def test_an_answer_or_a_pipelines_value_must_have_its_format(name):
    schema, (right, wrong) = {"type": ["string", "null"], "format": name}, VALUES[name]
    answer = type_from_schema(schema)
    for value in [*right, None]:
        assert answer.model_validate(value).root == value and schema_problem(schema, value) is None
    for value in wrong:
        assert f"is not a {name!r}" in schema_problem(schema, value)
        with pytest.raises(ValueError, match=f"is not a {name!r}"):
            answer.model_validate(value)
