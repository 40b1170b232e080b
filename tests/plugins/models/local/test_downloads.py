import random
import signal

import pytest
from huggingface_hub import constants

from minimal_agent_plugins.models.local.cache import DEFAULT, FALLBACK, ModelCache
from minimal_agent_plugins.models.local.convert import SMOLLM3, to_gguf
from minimal_agent_plugins.models.local.errors import CacheError, HubRefusedError, HubUnreachableError
from tests.plugins.models.local import tiny

FILE = "m-Q4_K_M.gguf"
DATA = random.Random(1).randbytes(6_000_000)
FETCH = """
import sys
from minimal_agent_plugins.models.local.cache import ModelCache
print(ModelCache(None).get(sys.argv[1]).path)
"""


@pytest.fixture(autouse=True)
def repositories(hub):
    hub.repos["o/r"] = {FILE: DATA, "m-Q8_0.gguf": b"eight"}
    hub.repos[FALLBACK.repo] = tiny.smollm3_files()


def wait_for(text, stream):
    assert any(text in line for line in stream)


def test_a_download_shows_its_size_and_progress(cache, capsys):
    assert cache.get("o/r").path.read_bytes() == DATA
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith(f"Downloading o/r/{FILE} (6.00MB)\n")
    assert err.endswith("100%\n")


def test_a_cached_model_needs_no_network_under_any_of_its_names(cache, hub):
    first = cache.get("o/r")
    hub.requests.clear()
    assert {cache.get(name) for name in ("o/r", " o/r:q4_k_m ", first.name)} == {first}
    assert hub.requests == []


def test_a_name_does_not_come_to_mean_whatever_is_cached(cache):
    cache.get("o/r:Q8_0")
    assert cache.get("o/r").path.name == FILE


def test_every_part_of_a_split_model_is_fetched(cache, hub):
    hub.repos["o/r"] = {"big/m-00001-of-00002.gguf": b"1", "big/m-00002-of-00002.gguf": b"2"}
    first = cache.get("o/r").path
    assert first.read_bytes() + first.with_name("m-00002-of-00002.gguf").read_bytes() == b"12"


def test_a_listed_file_cannot_land_outside_its_folder(cache, hub):
    hub.repos["o/r"] = {"../m-Q4_K_M.gguf": b"out", "m-Q8_0.gguf": b"in"}
    assert cache.get("o/r").path.read_bytes() == b"in"


def test_a_connection_that_keeps_dropping_is_picked_up_again(cache, hub):
    hub.drops_after = 1_000_000
    assert cache.get("o/r").path.read_bytes() == DATA
    assert [first for _, first in hub.transfers] == list(range(0, len(DATA), 1_000_000))


@pytest.fixture
def half_downloaded(cache, hub):
    hub.drops_at = 3_000_000
    with pytest.raises(HubUnreachableError, match="carries on where it stopped"):
        cache.get("o/r")
    hub.drops_at = None


@pytest.mark.parametrize("ranges", [True, False])
def test_a_failed_download_is_completed_later(half_downloaded, cache, hub, ranges):
    hub.honours_ranges = ranges
    assert cache.get("o/r").path.read_bytes() == DATA
    assert hub.transfers[-1] == (FILE, 3_000_000 if ranges else 0)


def test_a_file_that_changed_meanwhile_starts_again(half_downloaded, cache, hub):
    hub.repos["o/r"][FILE] = DATA[::-1]
    assert cache.get("o/r").path.read_bytes() == DATA[::-1]
    assert not list(cache.folder.rglob("*.partial"))


def test_a_killed_download_carries_on(cache, hub, python):
    hub.stalls_at = 3_000_000
    child = python(FETCH, "o/r")
    wait_for("%", child.stderr)
    child.kill()
    assert child.wait() == -signal.SIGKILL
    assert cache.get("o/r").path.read_bytes() == DATA
    assert hub.transfers[-1][1] > 1_000_000


def test_two_processes_share_one_download(hub, python):
    hub.stalls_at = 3_000_000
    first = python(FETCH, "o/r")
    assert hub.stalled.wait(60)
    second = python(FETCH, "o/r")
    wait_for("Waiting for another download", second.stderr)
    hub.carry_on.set()
    assert first.stdout.read() == second.stdout.read()
    assert (first.wait(), second.wait()) == (0, 0)
    assert hub.transfers == [(FILE, 0)]


def test_damaged_bytes_are_never_cached(cache, hub):
    hub.corrupts = True
    with pytest.raises(HubUnreachableError, match="arrived damaged"):
        cache.get("o/r")
    hub.corrupts = False
    assert cache.get("o/r").path.read_bytes() == DATA


def test_a_model_larger_than_the_disk_is_refused_before_the_transfer(cache, hub):
    hub.claimed_size = 10**18
    with pytest.raises(CacheError, match=r"needs 1.00EB more.*Free some space"):
        cache.get("o/r")
    assert hub.transfers == []


@pytest.mark.parametrize("name", ["o/r", FALLBACK.repo])
def test_a_write_that_fails_is_explained_and_a_later_try_works(name, cache, python, tmp_path):
    # With the sources in place, it is the conversion that fails.
    source = cache.folder / FALLBACK.repo / "source"
    source.mkdir(parents=True)
    for file, data in tiny.smollm3_files().items():
        (source / file).write_bytes(data)
    to_gguf(source, tmp_path / "whole.gguf", SMOLLM3)
    whole = DATA if name == "o/r" else (tmp_path / "whole.gguf").read_bytes()
    child = python(f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)){FETCH}", name)
    assert f"CacheError: Cannot store {name}" in child.stderr.read().splitlines()[-1]
    assert cache.get(name).path.read_bytes() == whole


def test_a_cache_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CacheError, match="set cache_dir"):
        ModelCache(tmp_path / "file").get("o/r")


def test_what_a_killed_conversion_left_is_replaced(cache, hub, tiny_gguf):
    repo = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    hub.repos[repo] = tiny.source_files()
    folder = cache.folder / repo
    folder.mkdir(parents=True)
    (folder / "SmolLM2-1.7B-Instruct-Q8_0.partial").write_bytes(DATA)
    model = cache.get(repo.lower())
    assert model.path.read_bytes() == tiny_gguf.read_bytes()
    assert list(folder.glob("[!.]*")) == [model.path]


def test_a_refused_name_is_explained(cache):
    with pytest.raises(HubRefusedError, match=r"refused o/other \(HTTP 403\).*HF_TOKEN"):
        cache.get("o/other")
    assert not cache.folder.exists()


def test_no_network_is_explained(cache, hub):
    hub.stop()
    with pytest.raises(HubUnreachableError, match=r"Check the network.*path of a \.gguf"):
        cache.get("auto")


def test_offline_mode_is_explained(cache, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(HubUnreachableError, match="HF_HUB_OFFLINE is set"):
        cache.get("o/r")
    assert hub.requests == []


def test_auto_is_the_default_model_where_the_hub_gives_it(cache, hub):
    hub.repos[DEFAULT.repo] = {"SmolLM3-Q4_K_M.gguf": b"four", "SmolLM3-Q8_0.gguf": b"eight"}
    assert cache.get("auto").name == "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf"
    hub.stop()
    assert cache.get("auto").path.read_bytes() == b"four"


@pytest.mark.parametrize("status", [401, 403, 404])
def test_auto_falls_back_when_refused_and_says_so_once(cache, hub, status, capsys):
    hub.missing_status = status
    assert cache.get("auto").name == cache.get("auto").name == "HuggingFaceTB/SmolLM3-3B"
    assert [line for line in capsys.readouterr().err.splitlines() if DEFAULT.repo in line] == [
        f"The hub refused {DEFAULT.repo}, so converting {FALLBACK.repo} instead."
    ]


def test_auto_keeps_to_a_converted_model_once_it_has_one(cache, hub):
    converted = cache.get("auto")
    hub.repos[DEFAULT.repo] = {"SmolLM3-Q4_K_M.gguf": b"four"}
    hub.requests.clear()
    assert cache.get("auto") == converted
    assert hub.requests == []


def test_a_hub_outage_does_not_start_a_download_of_the_fallback(cache, hub):
    hub.missing_status = 503
    with pytest.raises(HubUnreachableError, match="HTTP 503"):
        cache.get("auto")
    assert hub.transfers == []


def test_auto_with_no_network_takes_a_cached_fallback(cache, hub):
    fallback = cache.get(FALLBACK.repo)
    hub.stop()
    assert cache.get("auto") == fallback
