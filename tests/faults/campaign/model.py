"""The campaign's model. It keeps no state, so that a request sent twice asks for the same effects twice."""

import re

from minimal_agent.testing import Reply, call

KINDS = ("talk", "tools", "agents", "approval")


def reply(request):
    last = request["messages"][-1]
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
    return "word " * 20
