"""The campaign's model. It keeps no state, so that a request sent twice asks for the same effects twice."""

import re

from minimal_agent.testing import Reply, call

KINDS = ("talk", "tools", "agents", "approval")
SCRIPT = """
import asyncio
await asyncio.gather(look(seconds=0.004), look(seconds=0))
done = [await change(label="LABELa"), await pay(label="LABEL-yes")]
try:
    await pay(label="LABEL-no")
except PermissionError:
    done.append(await change(label="LABELb"))
",".join(done)
"""
CONTEXT = ("<context ", "<workspace>")


def reply(request):
    # After a restart, context that has changed follows the last tool result.
    last = next(
        each for each in reversed(request["messages"]) if not str(each["content"]).startswith(CONTEXT)
    )
    if last["role"] != "user":
        return "That is all done now."
    label, kind = re.findall(r"<(\S+) (\w+)>", str(last["content"]))[-1]
    if kind == "tools":
        looks = [call("look", seconds=0.004), call("look", seconds=0)]
        return Reply("On it.", [*looks, call("change", label=f"{label}a"), call("change", label=f"{label}b")])
    if kind == "agents":
        tasks = [{"task": f"<{label}x tools>"}, {"task": f"<{label}y approval>"}]
        return call("spawn_agents", agents=tasks)
    if kind == "approval":
        return Reply(calls=[call("pay", label=f"{label}-yes"), call("pay", label=f"{label}-no")])
    if kind == "script":
        return call("run_script", code=SCRIPT.replace("LABEL", label))
    return "word " * 20
