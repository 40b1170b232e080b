import pytest

from minimal_agent_plugins.store.fleet.postgres.presence import pause_after


@pytest.mark.parametrize(
    ("outage", "takeover_seconds", "pause"),
    [(0, 30, 0.1), (5, 30, 0.1), (50, 30, 1), (9e9, 30, 2), (9e9, 2, 0.5)],
)
def test_a_server_that_stays_away_is_asked_less_but_in_time_for_its_return(outage, takeover_seconds, pause):
    assert pause_after(outage, takeover_seconds) == pause
