import random

from minimal_agent import Message, Role, SessionManager
from minimal_agent_plugins._shared.history import BranchIndex


async def test_it_agrees_with_a_walk_at_every_point():
    dice = random.Random(0)
    session = SessionManager.in_memory().create_session(model="m", backend="b")
    history, points = session.history, []
    for number in range(200):
        points.append(history.position)
        if (roll := dice.random()) < 0.2:
            async with history.exclusive():
                history.rewind(dice.choice(points))
        elif roll < 0.3 and session.view.transcript:
            history.withdraw(dice.choice(list(session.view.transcript)))
        else:
            session.context.add(Message(role=Role.USER, content=str(number)))
    index = BranchIndex(history)
    for tip in points:
        messages = history.messages(tip)
        assert (index.size(tip), list(index.latest_first(tip))) == (len(messages), messages[::-1])
