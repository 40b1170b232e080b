"""Features that a model uses in a turn."""

import json
import random
import sys
from pathlib import Path

from PIL import Image

from minimal_agent.testing import Reply, call

from . import inputs, programs, web_site
from .inputs import RARE, text, tree
from .job import Job, configure, feature, write
from .model import SIDE_ANSWER, SIDE_TASK

TASK, DONE = "Do the job.", "All of it came back."


def chat(client, task=TASK, session=None):
    session = session or client.post("/api/sessions").json()["session_id"]
    return client.post(f"/api/sessions/{session}/chat", json={"message": task}).text


def turn(*replies, finds="", task=TASK):
    """The model gives these replies, and says `DONE` if its last request ends with what it `finds`."""

    def last(request):
        end = json.dumps(request["messages"][-3:])
        return DONE if finds in end else f"Not in the result: {end[-600:]}"

    return Job(
        DONE,
        python=(programs.ask, task),
        cli=["run", "Here is the task."],
        stdin=task,
        http=lambda client: chat(client, task),
        replies=[*replies, last],
    )


def reads(count, length=1000):
    for number, source in zip(range(count), inputs.sources(), strict=False):
        write(f"notes/{number}.py", f"{RARE}\n{source[:length]}")
    return [call("read_file", file_path=f"notes/{number}.py") for number in range(count)]


@feature("A turn with no tool", 1, "kB of message")
def plain(size):
    return turn(task=text(size * 1000) + RARE, finds=RARE)


@feature("A long message", 50, "kB")
def long_message(size):
    return plain(size)


@feature("A streamed reply", 2000, "words")
def streamed(size):
    job = turn()
    job.replies = [" ".join([*inputs.words(size), DONE])]
    return job


@feature("Steps", 20, "steps")
def steps(size):
    return turn(*reads(size), finds=RARE)


@feature("Calls in one reply", 5, "calls")
def parallel(size):
    return turn(Reply(calls=reads(size)), finds=RARE)


PRICES = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}
feature("Steps under a daily cap", 20, "steps", llm=PRICES, budget={"daily_usd": 10_000})(steps)


@feature("Compaction", 20, "steps", llm={"context_window": 16_000})
def compaction(size):
    return turn(*reads(size, 4000), finds=RARE)


@feature("Steps with telemetry", 20, "steps")
def telemetry(size):
    configure(otel={"endpoint": web_site.address()})
    return steps(size)


@feature("Permission rules", 20, "rules, 20 steps")
def permission_rules(size):
    configure(permissions={"deny": [{"path": f"private{number}/**"} for number in range(size)]})
    return steps(20)


@feature("Hook rules", 10, "rules, 20 steps")
def hook_rules(size):
    paths = (f"notes/{number}*.py" for number in range(size))
    rules = [{"on": "after_tool", "match": {"path": each}, "push": "Seen.", "wake": False} for each in paths]
    configure(hooks={"rules": rules})
    return steps(20)


@feature("`read_file`", 1000, "kB, last page")
def read_file(size):
    write("big.py", content := f"{text(size * 1000)}\n{RARE}\n")
    return turn(call("read_file", file_path="big.py", offset=content.count("\n") - 100), finds=RARE)


@feature("`read_file` of an image", 400, "kB")
def image(size):
    side = int((size * 1000 / 3) ** 0.5)
    Image.frombytes("RGB", (side, side), random.Random(1).randbytes(side * side * 3)).save("photo.png")
    return turn(call("read_file", file_path="photo.png"), finds="data:image/")


@feature("`write_file`", 100, "kB")
def write_file(size):
    return turn(call("write_file", file_path=f"new{size}.py", content=text(size * 1000)), finds="Created")


@feature("`edit_file`", 100, "kB")
def edit_file(size):
    write("big.py", text(size * 1000))
    edit = call("edit_file", file_path="big.py", old_string="import ", new_string=RARE, replace_all=True)
    return turn(call("read_file", file_path="big.py", limit=10), edit, finds=f"+{RARE}")


@feature("`edit_notebook`", 100, "cells")
def notebook(size):
    rest = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [{"id": f"c{number}", "source": text(500), **rest} for number in range(size)]
    write(
        "a.ipynb", json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells}, indent=1)
    )
    edit = call("edit_notebook", file_path="a.ipynb", action="replace", cell="c1", source=RARE)
    return turn(call("read_file", file_path="a.ipynb"), edit, finds=f"+{RARE}")


@feature("`grep`", 2000, "files")
def grep(size):
    return turn(call("grep", pattern=rf"qu\w+_marmalade = {size}$"), finds=tree(size).name)


@feature("`glob`", 2000, "files")
def glob(size):
    return turn(call("glob", pattern=f"**/*e{size - 1}.py"), finds=tree(size).name)


@feature("A turn in a large repository", 1000, "files")
def turn_in_repository(size):
    tree(size)
    return turn(finds=TASK)


@feature("A first write, with its snapshot", 1000, "files")
def snapshot(size):
    tree(size)
    return write_file(size // 100)


@feature("Commands", 5, "commands")
def commands(size):
    return turn(*[call("run_shell", command=f"expr {n} + 9000") for n in range(size)], finds=f"{size + 8999}")


@feature("A command in a large tree", 2000, "files")
def command_in_tree(size):
    tree(size)
    return commands(3)


@feature("A command's output", 1000, "kB")
def output(size):
    write("log.txt", text(size * 1000) + RARE)
    return turn(call("run_shell", command="cat log.txt"), finds=RARE)


@feature(
    "`web_fetch`",
    100,
    "kB",
    web={"allow_private": ["127.0.0.1"]},
    permissions={"allow": [{"host": "127.0.0.1"}]},
)
def web_fetch(size):
    return turn(call("web_fetch", url=f"{web_site.address()}/{size * 1000}"), finds="The heading")


@feature("Skills", 20, "skills")
def skills(size):
    for number in range(size):
        about = f"name: skill-{number}\ndescription: {' '.join(inputs.words(20))}"
        write(f".agents/skills/skill-{number}/SKILL.md", f"---\n{about}\n---\n{RARE}\n{text(2000)}")
    return turn(call("skill", skill=f"skill-{size - 1}"), finds=RARE)


@feature("Memory", 50, "memories")
def memory(size):
    for number, source in zip(range(size), inputs.sources(), strict=False):
        write(f".minimal_agent/memory/note-{number}.md", f"Note {number}\n{source[:1000]}")
    note = call("remember", name=f"jam-{size}", description="Jam", content=f"It is quince {size}.")
    return turn(note, call("search_memory", query=f"quince {size}"), finds=f"It is quince {size}")


@feature("Indexing and searching documents", 100, "files")
def documents(size):
    last = tree(size)
    configure(search={"sources": {"code": {"path": str(Path("src").absolute())}}})
    return turn(call("search_documents", query=f"{RARE} {size}"), finds=last.name)


def use_mcp_server(tools):
    server = {"command": [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(tools)]}
    configure(mcp={"servers": {"shop": server}}, permissions={"allow": [{"server": "shop"}]})


@feature("MCP calls", 20, "calls")
def mcp_calls(size):
    use_mcp_server(1)
    return turn(*[call("shop__tool0", number=number) for number in range(size)], finds=f"Got {size - 1}")


@feature("Finding an MCP tool", 100, "tools")
def mcp_tools(size):
    use_mcp_server(size + 50)  # enough to be searched for, also in the warm-up
    use = call("invoke_action", name=f"shop__tool{size}", arguments={"number": 7})
    return turn(call("search_actions", query="open a file"), use, finds="Got 7")


@feature("Sub-agents", 5, "agents")
def sub_agents(size):
    tasks = [[{"task": f"{SIDE_TASK} {each}"}] * min(size, 5) for each in range(0, size, 5)]
    return turn(*[call("spawn_agents", agents=each) for each in tasks], finds=SIDE_ANSWER)


@feature("A team", 2, "tasks", team={"topology": "network"}, agents={"writer": {"description": "Writes"}})
def team(size):
    tasks = [call("delegate", agent="writer", task=f"{SIDE_TASK} {each}") for each in range(size)]
    return turn(*tasks, finds=SIDE_ANSWER)


@feature("A pipeline", 20, "items")
def pipeline(size):
    reads(size)
    read = {"tool": "read_file", "args": {"file_path": "notes/{{ item }}.py"}}
    each = {"for_each": list(range(size)), "steps": [read, {"transform": "result[:40]"}]}
    write(".minimal_agent/pipelines/all.yaml", json.dumps({"steps": [each]}))
    return turn(call("pipeline_all"), finds=RARE)


@feature("`present`", 200, "rows", present={"enabled": True})
def present(size):
    write("table.csv", "word,place\n" + "".join(f"{w},{n}\n" for n, w in enumerate(inputs.words(size))))
    return turn(call("present", file="table.csv", view="table"), finds="rows")


@feature("Approvals", 5, "questions", ("python", "http"), permissions={"mode": "ask"})
def approvals(size):
    def approve_each(client):
        session = f"/api/sessions/{client.post('/api/sessions').json()['session_id']}"
        with client.stream("POST", f"{session}/chat", json={"message": TASK}) as events:
            lines = []
            for line in events.iter_lines():
                if lines[-1:] == ["event: question"]:
                    client.post(f"{session}/questions/{json.loads(line[5:])['id']}", json={"text": "yes"})
                lines.append(line)
        return "\n".join(lines)

    writes = [call("write_file", file_path=f"{size}-{n}.txt", content=f"{n}") for n in range(size)]
    job = turn(*writes, finds="Created")
    job.python, job.http = (programs.approve_each, TASK), approve_each
    return job


@feature("A typed answer", 200, "items", ("python", "cli"))
def typed(size):
    write("schema.json", json.dumps({"type": "array", "items": {"type": "object"}}))
    answer = call("final_result", value=[{word: number} for number, word in enumerate(inputs.words(size))])
    arguments = ["run", TASK, "--schema", "schema.json"]
    return Job(f"{size - 1}}}]", (programs.ask_typed, TASK), arguments, replies=[answer])


@feature("Handoffs", 4, "handoffs", ("python",))
def handoffs(size):
    transfers = [call(f"transfer_to_{'ba'[number % 2]}") for number in range(size)]
    return Job(DONE, (programs.hand_over, TASK), replies=[*transfers, DONE])


@feature("A guardrail", 20, "steps", ("python",))
def guardrail(size):
    return Job(
        DONE, (programs.ask_guarded, TASK), replies=[*(call("stock", part=n) for n in range(size)), DONE]
    )
