from tests.support import stalled
from tests.terminal import Terminal


def test_a_first_run_is_listed_with_its_task_while_it_runs_and_after_a_kill(cli, model):
    model.add(stalled("Thinking"))
    with Terminal(model.env, "run", "Count the stars.") as terminal:
        terminal.see("Thinking")
        assert cli("sessions", "list").stdout.split()[-4:] == ["running", "Count", "the", "stars."]
    assert cli("sessions", "list").stdout.split()[-4:] == ["interrupted", "Count", "the", "stars."]
