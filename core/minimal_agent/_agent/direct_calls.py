"""Gates for a model call that is made outside any run."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from .._engine.context.context import Context
from .._engine.session.scope import NullScope
from .._engine.session.wiring import Wiring
from .._engine.spec import AgentSpec
from .._model.host import Payer
from .._model.llm import LLM
from .._model.payers import DirectCalls
from .._values.duck import read_as
from .._values.projections import Projection

if TYPE_CHECKING:
    from .._plugins.runtime import Runtime


class DirectCallGates(DirectCalls):
    """Each call is a run and a session of its own, so threads share none of a session's components."""

    def payer(self, runtime: "Runtime", llm: LLM, agent: str) -> AbstractAsyncContextManager[Payer]:
        spec = AgentSpec(name=agent, llm=llm, runtime=runtime, context_sources=(), context_cls=Context)
        wiring = Wiring(runtime, NullScope(), spec)
        registered = runtime.container.hooks.get("register_projections", ())
        protective = [
            wiring.get(each) for each in registered if read_as(Projection, each.made_from).protective
        ]
        payer = Payer(wiring.gates, wiring.facts, agent, f"r-{secrets.token_hex(4)}", projections=protective)
        return _entered(wiring, payer)


@asynccontextmanager
async def _entered(wiring: Wiring, payer: Payer) -> AsyncIterator[Payer]:
    async with aclosing(wiring):
        await wiring.enter()
        yield payer
