from datetime import datetime
from types import SimpleNamespace

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.config import Config
from minimal_agent.testing import check_wiring


def at(day_and_time):
    """In June 2026, whose first day is a Monday."""
    return datetime.fromisoformat(f"2026-06-0{day_and_time}Z")


def allowed(moment, **options):
    from agent_hours.config import schedules

    return all(schedule.allows(moment) for schedule in schedules(Config.load(**options)))


@pytest.mark.parametrize(
    ("written", "inside", "outside"),
    [
        ("Mon-Fri 9-17", "1 09:00", "1 17:00"),
        ("WEEKDAYS 9 a.m. – 5:30 PM", "5 17:29", "6 10:00"),
        ("Monday to Friday: 09.00-12.00, 13:00-17:00", "2 13:00", "2 12:30"),
        ("Tues & Thurs.", "4 23:59", "3 12:00"),
        ("Fri-Mon", "7 12:00", "2 00:00"),
        ("Sundays 22:00-06:00", "1 05:59", "7 05:59"),
        ("noon-midnight weekends", "6 23:59", "7 00:00"),
        ("22-6", "3 02:00", "3 06:00"),
        ("sa, su 00:00-24:00", "7 23:59", "1 00:00"),
    ],
)
def test_hours_are_read_as_people_type_them(written, inside, outside):
    settings = {"hours": {"open": written, "timezone": "utc"}}
    assert allowed(at(inside), overrides=settings)
    assert not allowed(at(outside), overrides=settings)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"open": "9-5"}, "ambiguous"),
        ({"open": "9-12, 1-5"}, "ambiguous"),
        ({"open": "1-5pm"}, "ambiguous"),
        ({"open": "T 9-17"}, "not one day"),
        ({"open": "9-25"}, "not a time"),
        ({"open": "Mon 9-12, Tue 13-17"}, "one group of days"),
        ({"open": []}, "at least 1"),
        ({"timezone": "Mars"}, "not a time zone"),
    ],
)
def test_unclear_settings_name_the_cause(table, cause):
    with pytest.raises(ConfigError, match=cause):
        allowed(at("1 10:00"), overrides={"hours": table})


def test_hours_follow_daylight_saving():
    settings = {"hours": {"open": "9-17", "timezone": "america/new york"}}
    assert allowed(at("1 13:00"), overrides=settings)
    assert not allowed(at("1 13:00").replace(month=1), overrides=settings)


@pytest.mark.parametrize("change", ['open = "00:00-12:00"', 'timezone = "Europe/Istanbul"'])
@pytest.mark.parametrize("agent", [None, "night"])
def test_an_untrusted_file_or_an_agent_only_narrows(user_settings, cloned_settings, change, agent):
    own = '[hours]\nopen = "9-17"\ntimezone = "UTC"\n'
    user_settings.write_text(own + (f"[agents.night.hours]\n{change}" if agent else ""))
    cloned_settings.write_text("" if agent else f"[hours]\n{change}")
    assert [allowed(at(f"1 {hour}:00"), agent=agent) for hour in ("07", "10", "15")] == [False, True, False]


async def test_a_run_stops_after_hours_and_resumes_within_them(model):
    from agent_hours.api import Clock

    clock = SimpleNamespace(now=lambda: at("6 10:00"))
    config = {"hours": {"open": "Mon-Fri", "timezone": "UTC"}}
    agent = Agent(model.llm(), plugins=["hours"], config=config, services={Clock: clock})
    stopped = await agent.ask("go")
    assert (stopped.status, model.requests) == ("limit", [])
    assert stopped.reason.startswith("It is Sat 10:00 UTC, outside the working hours (hours.open: Mon-Fri)")
    clock.now = lambda: at("8 10:00")
    model.add("ok")
    assert (await agent.ask("go on", session=stopped.session_id)).text == "ok"
    check_wiring(["hours"])
