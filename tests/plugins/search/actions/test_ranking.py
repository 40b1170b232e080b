import threading

import pytest

from minimal_agent import tool
from minimal_agent.testing import call
from minimal_agent_plugins.search.actions.finder import Finder
from minimal_agent_plugins.search.actions.reranker import Reranker
from minimal_agent_plugins.search.actions.verbs import ranked
from minimal_agent_plugins.search.config import SearchConfig
from minimal_agent_plugins.search.index import FusedIndex
from tests.plugins.search.actions.test_actions import results


def tools(**descriptions):
    return [tool(name=name, description=text)(lambda: "done") for name, text in descriptions.items()]


PETS = tools(addPet="A pet.", deletePet="A pet.", listPets="A pet.", updatePet="A pet.")


async def search(scripted, offered, query, **settings):
    config = {"actions": {"max_tools": 0}, "search": settings}
    (found,) = await results(scripted, offered, call("search_actions", query=query), config=config)
    return found


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("which pets are there?", "listPets"),
        ("Please remove my pet", "deletePet"),
        ("how do I rename a pet", "updatePet"),
        ("pet create", "addPet"),
        ("deletePet", "deletePet"),
    ],
)
async def test_the_requests_verb_picks_among_siblings(scripted, query, first):
    assert (await search(scripted, PETS, query)).startswith(first)


def test_a_tool_loses_nothing_for_its_verb_without_a_better_sibling_or_a_verb_in_the_request():
    assert ranked("rain in Paris", {"get_weather": 1, "create_trip": 0.99})[0] == "get_weather"
    assert ranked("issues", {"list_issues": 1, "create_issue": 0.99})[0] == "list_issues"


def test_one_family_does_not_fill_the_result():
    scores = {"get_pet": 1, "list_pets": 1, "find_pet": 1, "get_owner": 0.93}
    assert ranked("show it", scores)[2] == "get_owner"


async def test_a_reranker_that_cannot_load_costs_only_a_note(scripted, tmp_path):
    found = await search(scripted, PETS, "remove a pet", rerank=True, rerank_model=str(tmp_path))
    assert found.startswith("deletePet") and f"[Not reranked. {tmp_path} cannot be loaded" in found


async def test_a_search_does_not_wait_out_a_slow_download(scripted, monkeypatch):
    downloaded = threading.Event()
    monkeypatch.setattr(Reranker, "_load", lambda self: downloaded.wait())
    try:
        found = await search(scripted, PETS, "remove a pet", rerank=True, wait_seconds=0)
    finally:
        downloaded.set()
    assert found.startswith("deletePet") and "is still loading" in found


@pytest.mark.parametrize(
    ("count", "settings", "notes"), [(101, {}, 1), (100, {}, 0), (101, {"embeddings": "off"}, 0)]
)
async def test_a_user_with_many_tools_hears_of_embeddings_once(caplog, count, settings, notes):
    config = SearchConfig(**settings)
    finder = Finder(config, FusedIndex(config))
    many = tools(**{f"tool_{number}": "A tool." for number in range(count)})
    for _ in range(2):
        await finder.find(many, "tool", 5)
    assert caplog.text.count("search.embeddings") == notes


@pytest.mark.real_model
async def test_the_reranker_tells_meanings_apart():
    texts = {"deposit": "Put money in a bank account.", "fish": "Go angling from a river bank."}
    reranker = Reranker(SearchConfig(wait_seconds=100))
    for query, name in [("save my wages", "deposit"), ("catch trout", "fish")]:
        scores = await reranker.rescored(query, dict.fromkeys(texts, 1), texts)
        assert scores.pop(name) == pytest.approx(1) and max(scores.values()) < 0.8
