"""macOS's sandbox. Later rules win, and paths go in as parameters, so that they stay text."""

import os
from collections.abc import Iterable

from .plan import Backend, Launch, SandboxPlan

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm sysctl-read)
(allow user-preference-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny process-info*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/private/var/select") (subpath "/private/var/db/timezone"))
(allow file-read* file-write-data file-ioctl (subpath "/dev/fd") (literal "/dev/null") (literal "/dev/zero")
  (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/ptmx"))
; For openpty(). Only a terminal that was opened in the sandbox has the extension, so yours stay shut.
(allow file-read* file-write* file-ioctl
  (require-all (extension "com.apple.sandbox.pty") (regex #"^/dev/ttys[0-9]+$")))"""
_NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""


class Seatbelt(Backend):
    name = "seatbelt"
    complete = True
    mounts = False

    @staticmethod
    def missing() -> str | None:
        return None if os.access(_PROGRAM, os.X_OK) else "it needs macOS"

    @staticmethod
    def describe() -> str:
        return "commands write only the workspace, see no secrets and have no network, not even loopback"

    def launch(self, plan: SandboxPlan) -> Launch:
        profile, protected = [_BASE, _NETWORK if plan.network else ""], plan.covering.protected
        parameters: list[str] = []

        def rule(action: str, match: str, paths: Iterable[str]) -> None:
            for path in sorted(paths):
                profile.append(f'({action} ({match} (param "P{len(parameters)}")))')
                parameters.append(f"-DP{len(parameters)}={path}")

        # /System/Volumes/Data is the whole disk by another name.
        rule("allow file-read*", "subpath", plan.readable)
        rule("deny file-read-data", "subpath", ["/System/Volumes/Data"])
        rule("allow file-read* file-write*", "subpath", [*plan.writable, plan.temp])
        rule("allow network-bind network-inbound network-outbound", "subpath", [plan.temp])
        rule("deny file-write-unlink", "literal", [*protected.pinned, *plan.writable])
        rule("deny file-write* file-link", "subpath", [*protected.read_only, *protected.fixed])
        rule("deny file-read-data file-write* file-link", "subpath", protected.hidden)
        return Launch([_PROGRAM, *parameters, "-p", "\n".join(profile), "--"], plan.temp)
