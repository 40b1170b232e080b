"""A script that runs a program cut off from the host's abstract sockets, which come with its network."""

import ctypes
import os
import signal
import struct
import sys

if __name__ == "__main__":
    syscall, word = ctypes.CDLL(None).syscall, ctypes.c_long
    ruleset = syscall(word(444), struct.pack("QQQ", 0, 0, 1), word(24), word(0))
    if ruleset < 0 or syscall(word(446), word(ruleset), word(0)):
        sys.exit("Landlock refused to confine the command.")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and its children would too
        signal.signal(number, signal.SIG_DFL)
    os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *sys.argv[1:]])
