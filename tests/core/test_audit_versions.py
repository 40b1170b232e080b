import random

import pytest

from minimal_agent._storage.chain import Chain
from minimal_agent._values.codec import digest
from minimal_agent_plugins._shared.audit.versions import Follower


def locate(value):
    return value if isinstance(value, int) else {"blob": value}, digest(str(value).encode())


def fetch(item):
    value = item if isinstance(item, int) else item["blob"]
    return value, locate(value)[1]


@pytest.mark.parametrize("seed", range(10))
def test_a_follower_reads_back_every_list_that_a_chain_wrote(seed):
    dice, chain, follower = random.Random(seed), Chain(), Follower()
    values, seen = [], []
    for step in range(100):
        keep = len(values) - dice.choice([0, 0, 0, 1, 2, 5, dice.randint(0, len(values))])
        values = values[: max(0, keep)]
        for _ in range(dice.choice([0, 1, 2, 40])):
            values.append(dice.choice([len(values)] * 8 + [dice.randrange(99), dice.choice("ab")]))
        whole = not step or dice.random() < 0.4
        if dice.random() < 0.2:
            with pytest.raises(ZeroDivisionError):
                chain.advance([*values[: dice.randint(0, len(values))], "new"], lambda value: 1 / 0)
        link = chain.advance(values, locate, whole=whole)
        assert follower.advance(link, fetch, 10_000, whole=whole) == link["sha256"]
        seen.append((follower.version, values.copy()))
    for version, values in seen:
        other, others = dice.choice(seen)
        shared = version.shared_with(other)
        assert list(version) == values == others[:shared] + version.values(shared)
