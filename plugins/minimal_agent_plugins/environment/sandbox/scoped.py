"""A script that runs a program under Landlock, to close what mounts and namespaces leave open.

Its first arguments are two of Landlock's masks: the rights that hold only in the sandbox's own
folders, and the scopes.
"""

import ctypes
import os
import signal
import struct
import sys

if __name__ == "__main__":
    syscall, word = ctypes.CDLL(None).syscall, ctypes.c_long
    rights, scopes = map(int, sys.argv[1:3])
    ruleset = syscall(word(444), struct.pack("QQQ", rights, 0, scopes), word(24), word(0))
    for folder in ("/tmp", "/dev", "/proc") if rights else ():
        rule = struct.pack("=Qi", rights, os.open(folder, os.O_PATH))
        syscall(word(445), word(ruleset), word(1), rule, word(0))
    if ruleset < 0 or syscall(word(446), word(ruleset), word(0)):
        sys.exit("Landlock refused to confine the command.")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and its children would too
        signal.signal(number, signal.SIG_DFL)
    os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *sys.argv[3:]])
