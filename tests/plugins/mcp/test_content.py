from base64 import b64encode

import pytest
from mcp_types import CallToolResult, ImageContent, TextContent

from minimal_agent_plugins.mcp.content import Content


def image(data):
    return Content.of([ImageContent(data=data, mime_type="image/png")])


@pytest.mark.parametrize("data", ["a", "é", "", b64encode(b"<html>").decode()])
def test_what_is_not_an_image_is_not_sent_as_one(data):
    content = image(data)
    assert content.parts == [] and "not shown" in content.text


def test_an_image_is_labelled_by_its_content():
    assert image(b64encode(b"\xff\xd8\xff\xe0").decode()).parts[0].image_url.url.startswith("data:image/jpeg")


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found 1."], {"ids": ["é"]}, 'Found 1.\n{"ids": ["é"]}'),
        ([], {"ids": []}, '{"ids": []}'),
        ([], {"result": []}, '{"result": []}'),
        (["Here:", '{"b":2,"a":1}'], {"a": 1, "b": 2}, 'Here:\n{"b":2,"a":1}'),
        (["5"], {"result": 5}, "5"),
        (["5"], {"result": "5"}, "5"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (["Done."], None, "Done."),
    ],
)
def test_structured_content_reaches_the_model_once(texts, data, expected):
    result = CallToolResult(content=[TextContent(text=text) for text in texts], structured_content=data)
    assert Content.of_result(result).text == expected
