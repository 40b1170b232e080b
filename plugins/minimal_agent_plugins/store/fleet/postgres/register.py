"""What a fleet's processes agree on about triggers. Each statement is safe to run twice."""

from .database import Connection, Database, storable

_KNOWN = "SELECT 1 FROM trigger_claims WHERE trigger = %s AND occurrence = %s AND until > %s"
_EXPIRE = "DELETE FROM trigger_claims WHERE trigger = %s AND until <= %s"
_CLAIM = "INSERT INTO trigger_claims VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"


class PostgresRegister:
    lifetime = "process"

    def __init__(self, database: Database) -> None:
        self._database = database

    async def knows(self, trigger: str, occurrence: str, now: float) -> bool:
        return bool(await self._database.fetch(_KNOWN, storable(trigger), occurrence, now))

    async def remember(self, trigger: str, occurrence: str, now: float, seconds: float) -> None:
        await self._database.fetch(_EXPIRE, storable(trigger), now)
        await self._database.fetch(_CLAIM, storable(trigger), occurrence, now + seconds)

    async def admit(self, trigger: str, occurrence: str, now: float, limit: int, seconds: float) -> float:
        places = f"rate {storable(trigger)}"

        def work(db: Connection) -> float:
            with db.transaction():
                db.execute(
                    "SELECT pg_advisory_xact_lock(hashtext('trigger_claims'), hashtext(%s))", (places,)
                )
                db.execute(_EXPIRE, (places, now))
                if db.execute(_KNOWN, (places, occurrence, now)).fetchone():
                    return 0
                count = "SELECT count(*), min(until) FROM trigger_claims WHERE trigger = %s"
                ((taken, first_free),) = db.execute(count, (places,))
                if taken >= limit:
                    return float(first_free) - now
                db.execute(_CLAIM, (places, occurrence, now + seconds))
                return 0

        return await self._database.call(work)

    async def sessions(self, folder: str) -> dict[str, str]:
        find = "SELECT trigger, session FROM trigger_sessions WHERE folder = %s"
        return dict(await self._database.fetch(find, storable(self._database.place(folder))))

    async def assign(self, trigger: str, folder: str, session: str, replacing: str | None) -> str:
        swap = """
            INSERT INTO trigger_sessions AS own VALUES (%s, %s, %s) ON CONFLICT (folder, trigger)
            DO UPDATE SET session = CASE WHEN own.session = %s THEN excluded.session ELSE own.session END
            RETURNING session
        """
        place = storable(self._database.place(folder))
        ((kept,),) = await self._database.fetch(swap, place, storable(trigger), session, replacing)
        return str(kept)
