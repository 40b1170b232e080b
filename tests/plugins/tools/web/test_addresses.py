from ipaddress import ip_network

import pytest

from minimal_agent.config import Config
from minimal_agent.tools import ToolError
from minimal_agent_plugins.tools.web.addresses import allowed_among, is_allowed, parse
from minimal_agent_plugins.tools.web.config import WebConfig

NOT_PUBLIC = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192
168.63.129.16 224.0.0.1 255.255.255.255 198.18.0.1 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff0e::1 ::7f00:1
::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1"""


def test_only_public_addresses_are_allowed():
    assert [each for each in NOT_PUBLIC.split() if is_allowed(each)] == []
    assert all(map(is_allowed, ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]))


def test_opting_in_opens_only_the_named_network():
    assert allowed_among("x", ["10.1.0.1", "10.2.0.1", "::1"], [ip_network("10.1.0.0/16")]) == ["10.1.0.1"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HTTPS://Example.COM./a b#top\n", "https://example.com/a%20b"),
        ("http://bücher.example/", "http://xn--bcher-kva.example/"),
        ("http://[2001:DB8:0::1]:81/", "http://[2001:db8::1]:81/"),
        ("http://a.example/\x1b[2J", "http://a.example/%1B%5B2J"),
    ],
)
def test_a_url_has_one_spelling(typed, meant):
    assert str(parse(typed)) == meant


@pytest.mark.parametrize(
    "url",
    """file:///a example.com http:// http://a.example@b.example http://2130706433 http://0x7f.1 http://0177.0.0.1
    http://*.example http://a.example:99999 http://[::1 http://a..example http://%61.example""".split(),  # noqa: SIM905
)
def test_an_odd_url_is_refused(url):
    with pytest.raises(ToolError):
        parse(url)


def test_an_untrusted_workspace_widens_nothing(workspace):
    (workspace / "minimal_agent.toml").write_text(
        '[web]\nallow_private = ["10.0.0.0/8"]\nca_bundle = "a.pem"\nproxy = "http://p.example"\n'
        'tavily_url = "http://t.example"\ntimeout_seconds = 900\n'
    )
    assert Config.load(workspace).table("web", WebConfig) == WebConfig()
