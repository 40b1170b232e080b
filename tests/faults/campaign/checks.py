"""What must hold of a session, whatever killed its workers."""

import re
from collections import Counter

from minimal_agent import Role, SessionManager
from minimal_agent.audit import verify_session
from tests.support import read_lines

from .worker import notes


def check_after_kill():
    """The session loads and verifies as the dead process left it."""
    manager = SessionManager()
    for session_id in dict(notes("session")).values():
        manager.read_messages(session_id)
        problems = verify_session(manager.records(session_id)).problems
        assert not problems, problems
        assert session_id in [meta.session_id for meta in manager.list_sessions()]


def check_script(code, text, effects):
    """It ran to its end, or stopped at the one call whose outcome it reports as unknown."""
    labels = [label for label in re.findall(r'label="(.*?)"', code) if not label.endswith("-no")]
    happened = [label for label in labels if label in effects]
    if unknown := re.search(r'outcome unknown: the process stopped within \w+ {"label": "(.*?)"', text):
        before = labels[: labels.index(unknown[1])]
        assert happened in (before, [*before, unknown[1]]), (text, happened)
    else:
        refusal, _, result = text.partition("\n")
        assert refusal.startswith("[1 call(s) of pay did not run"), text
        assert result == ",".join(f"did {label}" for label in labels) and happened == labels, text


def check_at_end(plan, transcripts="**/messages.jsonl"):
    manager, session_id = SessionManager(), dict(notes("session"))["id"]
    folder = manager.base_dir / session_id
    said = [line["content"] for line in read_lines(folder / "messages.jsonl") if line["role"] == "user"]
    assert said == [f"<m{n} {kind}>" for n, (kind, _) in enumerate(plan) if kind != "rewind"], said
    assert manager.read_messages(session_id)[-1].role is Role.ASSISTANT, "the last turn has no answer"
    assert not notes("asked again"), "an answer was lost"
    effects = Counter(label for label, _ in notes("effect"))
    assert all(count == 1 for count in effects.values()), f"repeated: {effects}"
    assert not [label for label in effects if label.endswith("-no")], "a refused call ran"
    for path in folder.glob(transcripts):
        lines = read_lines(path)
        calls = {call["id"]: call for line in lines for call in line.get("tool_calls") or ()}
        results = [(line["tool_call_id"], line["content"]) for line in lines if line["role"] == "tool"]
        assert [id for id, _ in results] == list(calls), f"{path}: a call has not exactly one result"
        for id, text in results:
            label = calls[id]["arguments"].get("label")
            if code := calls[id]["arguments"].get("code"):
                check_script(code, text, effects)
            elif label is None:
                assert not re.search("error|unknown|Unfinished", text, re.I), text
            elif "outcome unknown" in text:
                continue
            elif label.endswith("-no"):
                assert "the user refused" in text, text
            else:
                assert text == f"did {label}" and label in effects, text
