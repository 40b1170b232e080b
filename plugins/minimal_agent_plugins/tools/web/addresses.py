"""Which URLs and addresses may be fetched. Nothing here touches the network."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from yarl import URL

from minimal_agent.tools import ToolError

Networks = Sequence[IPv4Network | IPv6Network]

MAX_URL = 8000
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# `is_global` passes these in some Python releases. The last is Azure's host agent, a public number.
_SPECIAL: Networks = (
    IPv6Network("2002::/16"),
    IPv6Network("3fff::/20"),
    IPv4Network("192.0.0.0/24"),
    IPv4Network("168.63.129.16/32"),
)


def parse(text: str) -> URL:
    """The one spelling that is shown, ruled on and fetched."""
    if len(text) > MAX_URL:
        raise ToolError(f"The URL is over {MAX_URL:,} characters long.")
    try:
        url = URL(text.strip())
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise ToolError("Give a whole URL that starts with https:// or http://.")
        if "@" in url.raw_authority:
            raise ToolError("A URL may not hold a user name or a password.")
        host = url.raw_host.lower().removesuffix(".")
        # A resolver reads 127.1 or 0x7f000001 as an address, and a rule for that address would miss it.
        if "%" in host or not (literal(host) or _NAME.fullmatch(host)):
            raise ToolError("The URL's host is neither a name nor an IP address in its usual form.")
        return url.with_host(host).with_fragment(None)
    except ValueError:
        raise ToolError("That is not a valid URL. Check its host and port.") from None


def host_of(url: URL) -> str:
    return url.raw_host or ""


def literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_allowed(address: str, opted_in: Networks = ()) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = IPv4Address(ip.packed[-4:])
    if any(ip in network for network in opted_in):
        return True
    if ip.is_multicast or any(ip in network for network in _SPECIAL):
        return False
    return ip.is_global and (ip.version == 4 or ip in _UNICAST)


def allowed_among(host: str, addresses: Sequence[str], opted_in: Networks) -> list[str]:
    """Those of a host's addresses that may be connected to. It is an error if there is none."""
    if allowed := [each for each in addresses if is_allowed(each, opted_in)]:
        return allowed
    raise ToolError(
        f"{host} is at {addresses[0]}, which is not a public address. "
        f'Only the user can lift that, by adding "{addresses[0]}" to web.allow_private.'
    )
