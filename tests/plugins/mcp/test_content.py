from base64 import b64encode

import pytest
from mcp_types import ImageContent

from minimal_agent_plugins.mcp.content import Content


def image(data):
    return Content.of([ImageContent(data=data, mime_type="image/png")])


@pytest.mark.parametrize("data", ["a", "é", "", b64encode(b"<html>").decode()])
def test_what_is_not_an_image_is_not_sent_as_one(data):
    content = image(data)
    assert content.parts == [] and "not shown" in content.text


def test_an_image_is_labelled_by_its_content():
    assert image(b64encode(b"\xff\xd8\xff\xe0").decode()).parts[0].image_url.url.startswith("data:image/jpeg")
