"""What every `Grants` must do. Define a fixture `connect`, which opens another handle to the same ones."""

from concurrent.futures import ThreadPoolExecutor

from minimal_agent_plugins.permissions.api import Grant

A, B = Grant("/w", "a", ""), Grant("/w\udcff", "b", '[["run", "\x00 é"]]')


class GrantsContract:
    def test_each_is_saved_once_and_the_latest_comes_last(self, connect):
        assert connect().saved() == []
        for grant in (A, B, A):
            connect().save(grant)
        assert connect().saved() == [B, A]

    def test_revoking_takes_only_that_one_and_can_be_repeated(self, connect):
        connect().save(A)
        connect().save(B)
        connect().revoke(A)
        connect().revoke(A)
        assert connect().saved() == [B]

    def test_racing_saves_all_land(self, connect):
        grants = {Grant("/w", f"tool{number}", "") for number in range(12)}
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda grant: connect().save(grant), grants))
        assert set(connect().saved()) == grants

    def test_only_the_saved_ones_of_the_asked_ids_stand(self, connect):
        grants = connect()
        assert grants.standing([A.id]) == set()
        for grant in (A, B):
            connect().save(grant)
        assert grants.standing({A.id, "other"}) == {A.id}
        connect().revoke(A)
        assert grants.standing([A.id, B.id]) == {B.id}
