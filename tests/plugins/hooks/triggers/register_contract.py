"""What every `Register` does. A subclass gives the fixture `registers`: several over one database."""

import asyncio
import math


class RegisterContract:
    async def test_a_delivery_is_known_to_all_until_its_time_is_up(self, registers):
        one, two, *_ = registers
        assert not await two.knows("t", "a", 0)
        for _ in range(2):
            await one.remember("t", "a", 0, 10)
        await one.remember("t", "b", 0, math.inf)
        asked = [("t", "a", 9), ("t", "a", 10), ("u", "a", 0), ("t", "b", 1e12)]
        assert [await two.knows(*each) for each in asked] == [True, False, False, True]

    async def test_a_rate_is_shared_and_a_retry_keeps_its_place(self, registers):
        waits = await asyncio.gather(*(each.admit("t", str(n), 0, 3, 60) for n, each in enumerate(registers)))
        assert sorted(waits) == [0] * 3 + [60] * (len(registers) - 3)
        one = registers[0]
        assert await one.admit("t", str(waits.index(0)), 20, 3, 60) == 0
        assert not await one.knows("t", str(waits.index(0)), 20)
        assert [
            await one.admit(*each, 3, 60) for each in [("t", "x", 20), ("u", "x", 20), ("t", "x", 60)]
        ] == [40, 0, 0]

    async def test_those_who_race_to_give_a_trigger_a_session_agree_on_one(self, registers):
        old = None
        for round in "ab":
            made = {f"{round}{n}": each for n, each in enumerate(registers)}
            (old,) = set(await asyncio.gather(*(each.assign("t", "f", id, old) for id, each in made.items())))
            assert old in made
        assert await registers[0].assign("t", "f", "late", None) == old
        assert [await registers[1].sessions(each) for each in "fg"] == [{"t": old}, {}]
