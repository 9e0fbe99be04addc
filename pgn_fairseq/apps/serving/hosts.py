"""The names that the server answers to.

Any web page can point a name of its own at 127.0.0.1, and the browser would then let it read the answers.
"""

import ipaddress
import re
from collections.abc import Sequence

from pgn_fairseq.errors import PgnError

_LOCAL_NAMES = {"localhost", "127.0.0.1", "::1"}
_HOST = re.compile(r"(?:(?P<name>[a-z0-9._~-]+)|\[(?P<ipv6>[^]]+)\])(?::[0-9]*)?", re.ASCII | re.IGNORECASE)


def host_name(header: str) -> str | None:
    """The name in a Host header, in one spelling and without its port. None if the header is malformed."""
    match = _HOST.fullmatch(header)
    if not match:
        return None
    if match["name"]:
        return match["name"].lower().removesuffix(".")
    try:
        return str(ipaddress.IPv6Address(match["ipv6"]))
    except ValueError:
        return None


def allowed_names(address: str, given: Sequence[str]) -> set[str] | None:
    """The names that a server on `address` answers to, or None for any. `given` holds --allow-host."""
    if not given and not ipaddress.ip_address(address).is_loopback:
        return None
    names = {*_LOCAL_NAMES, address}
    for value in given:
        name = host_name(value) or host_name(f"[{value}]")  # An IPv6 address may lack its brackets.
        if not name:
            raise PgnError(
                f"--allow-host is {value!r}, but must be one name or address, in ASCII and with no scheme or "
                "path, such as models.example.org."
            )
        names.add(name)
    return names
