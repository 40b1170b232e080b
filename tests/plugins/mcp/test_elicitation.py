from mcp_types import ElicitRequestFormParams

from minimal_agent import Agent
from minimal_agent_plugins.mcp.elicitation import elicit


async def test_a_skipped_field_gets_the_default_that_was_shown(scripted):
    fields = {
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}], "default": "s"},
        "wrap": {"type": "boolean", "default": False},
        "count": {"type": "integer", "default": 1},
        "note": {"type": "string"},
        "unfit": {"type": "integer", "default": "many"},
    }
    schema = {"type": "object", "properties": fields, "required": ["size"]}
    answers, asked = iter(["yes", "skip", "skip", "3", "skip", "skip"]), []

    async def person(question):
        asked.append(question.text)
        return next(answers)

    async with await Agent(scripted.llm()).create_session() as session:
        with session.scope.questions.attach(person):
            request = ElicitRequestFormParams(message="Order?", requested_schema=schema)
            result = await elicit(session.scope.questions, "shop", None, request)
    assert result.content == {"size": "s", "wrap": False, "count": 3}
    assert asked[1].endswith('(or "skip", for Small)') and asked[2].endswith('(or "skip", for no)')
