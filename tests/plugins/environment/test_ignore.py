import os
import random
import shutil
import subprocess

import pytest


async def found(tools, pattern="**/*", **more):
    return sorted((await tools.glob(pattern, **more)).splitlines())


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("seed", range(12))
async def test_the_walk_ignores_what_git_ignores(tools, seed):
    chance = random.Random(seed)
    subprocess.run(["git", "init", "-q"], cwd=tools.root, check=True)
    for folder in ("", "a/", "b/", "a/b/", "a/b/c/", "b/a/"):
        for name in ("x.log", "y.txt", ".z", "#n", "s p"):
            tools.put(folder + name)
    pieces = "a b c *.log y.* ? [ab] [!x]* .z \\#n #n a/b a/** **/b a/**/*.txt */x.log * s\\ p".replace(
        "\\ ", "\\_"
    )
    for folder in ("", "a/", "a/b/"):
        rules = [
            chance.choice(["", "", "!"])
            + chance.choice(["", "", "/"])
            + chance.choice(pieces.split()).replace("_", " ")
            + chance.choice(["", "", "/", "  "])
            for _ in range(4)
        ]
        tools.put(f"{folder}.gitignore", "\n".join(rules))
    listed = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
    expected = subprocess.check_output(listed, cwd=tools.root, text=True).splitlines()
    assert await found(tools) == (sorted(expected) or ["No files match."])


async def test_an_ignore_file_saved_on_windows_counts_without_a_repository(tools):
    tools.put(".gitignore", b"\xef\xbb\xbf*.log\r\n[\r\nbuild/\r\n")
    for path in ("a.log", "build/b", "c"):
        tools.put(path)
    assert await found(tools) == [".gitignore", "c"]


async def test_rules_from_above_apply_unless_they_hide_the_folder_that_was_named(tools):
    tools.put(".gitignore", "*.log\nvendor/\n")
    for path in ("src/a.log", "src/a.py", "vendor/lib/b.py"):
        tools.put(path)
    assert await found(tools, path="src") == ["src/a.py"]
    assert await found(tools, "vendor/**/*.py") == ["vendor/lib/b.py"]


async def test_a_workspace_that_its_repository_ignores_is_still_searched(tools, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitignore").write_text("*\n")
    tools.put("a.py")
    assert await found(tools) == ["a.py"]


async def test_an_ignore_file_that_never_ends_is_not_read(tools):
    tools.put("a/x")
    os.mkfifo(tools.root / ".gitignore")
    (tools.root / "a/.gitignore").symlink_to("../.gitignore")
    assert await found(tools) == ["a/x"]


async def test_a_name_that_is_not_utf8_does_not_end_the_search(tools):
    tools.put(os.fsdecode(b"caf\xe9"), "needle")
    tools.put("z", "needle")
    assert await tools.grep("needle") == "caf\\udce9\nz"
