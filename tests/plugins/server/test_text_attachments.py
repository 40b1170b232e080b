from base64 import b64encode

import pytest

from minimal_agent import Agent, App, ConfigError
from minimal_agent_plugins._shared.attached import MAX_CHARACTERS, attached_files, typed_text, uploaded_text
from minimal_agent_plugins._shared.fencing import fence
from tests.plugins.server.serving import chat, new_session, serving

TABLE = "name;city\nJosé;Köln\n"


def upload(data):
    return {"data": b64encode(data).decode(), "mime_type": "text/csv", "name": "a.csv"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    part = uploaded_text("a\n.csv", TABLE.replace("\n", newline).encode(encoding))
    assert part.text == f"[The user attached a .csv]\n{fence(TABLE, 'an attached file')}"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (TABLE.encode("cp1252"), "Save it as UTF-8"),
        (b"PK\x03\x04\0\0", "not a text file"),
        (b"a" * (MAX_CHARACTERS + 1), "300,000 characters"),
    ],
    ids=["legacy", "binary", "long"],
)
def test_a_file_that_would_be_misread_is_refused(data, why):
    with pytest.raises(ConfigError, match=f"a.csv .*{why}"):
        uploaded_text("a.csv", data)


async def test_files_count_towards_the_message_and_stay_out_of_its_title(scripted):
    scripted.add("Read.")
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        session = await new_session(client)
        too_much = {"message": "Sum.", "attachments": [upload(b"a" * MAX_CHARACTERS)] * 4}
        refused = await client.post(f"{session}/queue", json=too_much)
        assert refused.status_code == 400 and "1,000,000 characters" in refused.text
        await chat(client, session, "Sum.", attachments=[upload(TABLE.encode())])
        assert (await client.get(session)).json()["title"] == "Sum."
    sent = scripted.requests[0].messages[-1]
    assert typed_text(sent) == "Sum."
    assert attached_files(sent) == [{"name": "a.csv", "lines": 2, "start": TABLE, "cut": False}]
