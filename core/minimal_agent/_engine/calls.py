"""A run as the gateway sees it: who pays for its model calls, and where they are recorded."""

from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING, Any

from .._model.host import Outgoing, Payer
from .._model.llm import LLM
from .._storage.recorder import Trail
from .._values.duck import read_as
from .._values.events import CallCharged, CallRequested, Event
from .._values.messages import Message
from .._values.projections import Projection
from .._values.provider import ModelRequest
from .._values.replies import StreamChunk, Usage
from ..errors import MinimalAgentError
from .loop.inputs import options_of

if TYPE_CHECKING:
    from .loop.run import Run
    from .session.wiring import Wiring


class RunCallHost:
    """Implements `CallHost`."""

    def __init__(self, run: "Run") -> None:
        self._run = run

    def payers(self) -> list[Payer]:
        return [_payer(run) for run in (*self._run.callers, self._run)]

    def owns(self, llm: LLM) -> bool:
        paying = (*self._run.callers, self._run)
        return any(llm is each.spec.llm for run in paying for each in run.lineage())

    def protective_projections(self) -> list[Projection]:
        found: list[Projection] = []
        runtimes = []
        for run in (*self._run.lineage(), *reversed(self._run.callers)):
            wiring: Wiring | None = run.wiring
            while wiring:
                if wiring.runtime not in runtimes:  # the same plugins and settings give the same projections
                    runtimes.append(wiring.runtime)
                    found += [each for each in wiring.projections if _is_new_protection(each, found)]
                wiring = wiring.parent
        return found

    def replayed(self, request: ModelRequest) -> StreamChunk | None:
        for scope in self._run.scope.lineage():
            if scope.tape:
                return scope.tape.answer(request)
        return None

    def held(self) -> AbstractAsyncContextManager[None]:
        return self._run.scope.held()

    async def record(self, call: Outgoing, trail: Trail) -> str:
        run, scope, inputs = self._run, self._run.scope, self._run.inputs
        call_id = run.next_call_id(current=not call.is_side_call)
        model, backend = call.llm.model, str(call.llm.backend)
        hashed = None
        if scope.recorder:
            head: dict[str, Any] = {"call_id": call_id, "run_id": run.id, "model": model, "backend": backend}
            if call.is_side_call:
                head["purpose"] = "side"
                inputs.side_call(call_id, call.replaces)
                given = {"options": options_of(call.asked)}
            else:
                head |= inputs.place()
                given = inputs.values(run, call.asked)
            hashed = await scope.recorder.call(head, trail, call.request, call.pieces, given)
        event = CallRequested(len(scope.log.lines), hashed)
        event.call_id, event.model, event.backend = call_id, model, backend
        self.emit(event)
        await scope.flush()
        return call_id

    def locate(self, reply: Message) -> int | str | None:
        recorder = self._run.scope.recorder
        return recorder.reply(reply) if recorder else None

    def emit(self, event: Event) -> None:
        bus = self._run.scope.bus
        if self._run.scope.recorder or bus.wants(type(event)):
            self._run.on_own_loop(bus.deliver, bus.record(event))

    def bill(self, usage: Usage) -> None:
        run = self._run
        for scope in run.scope.lineage():
            (scope.run or run).on_own_loop(scope.bill, usage)
        for caller in run.callers:
            caller.on_own_loop(_pay, caller, usage)

    def charge(self, usage: Usage) -> None:
        for run in (*self._run.callers, self._run):
            run.on_own_loop(_pay, run, usage)


def _is_new_protection(projection: Projection, found: list[Projection]) -> bool:
    return read_as(Projection, projection).protective and not any(projection is each for each in found)


def _pay(run: "Run", usage: Usage) -> None:
    # After its run, another process may have the session. The ledger has the call in any case.
    with suppress(MinimalAgentError):
        for scope in run.scope.lineage():
            scope.bill(usage)
        run.scope.bus.emit(CallCharged(usage))


def _payer(run: "Run") -> Payer:
    *_, top = run.lineage()
    return Payer(
        gates=run.wiring.gates,
        facts=run.wiring.facts,
        agent=top.spec.name,
        run_id=top.id,
        session_id=top.scope.session_id,
        agent_id=run.scope.agent_id,
        owner=top.scope.view.owner,
        is_run=True,
        can_ask=run.is_on_this_loop,
    )
