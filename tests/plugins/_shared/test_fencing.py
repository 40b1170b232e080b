import pytest

from minimal_agent_plugins._shared.fencing import fence, readable


@pytest.mark.parametrize("text", ["", "two\nlines", "a\n<<<end 0123>>>\nb", fence("inner", "elsewhere")])
@pytest.mark.parametrize(("before", "after"), [("", ""), ("tool error: ", ""), ("", "\n[Warning]")])
def test_a_person_sees_all_of_a_result_but_its_markers(text, before, after):
    assert readable(before + fence(text, "web_fetch") + after) == before + text + after


def test_other_results_stay_as_they_are():
    quoted = f"The file says:\n{fence('text', 'web_fetch')}"
    assert readable(quoted) == quoted
