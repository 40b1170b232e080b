"""Shell scripts. Those for the inside need only what busybox has."""

MARK = "MINIMAL_AGENT_COMMAND"

# On the host, with a pipe from us as stdin. It closes however we end. The container sees that and stops,
# but a command could hold it up, so it is also removed from outside. $1 is the engine and $2 the name.
KEEPER = """
engine=$1 name=$2
shift 2
exec 3<&0
"$engine" run --name "$name" "$@" <&3 &
exec >/dev/null 2>&1
read -r _
"$engine" rm --force --volumes "$name"
wait
"""

# The container's first process. While it waits for `cat`, it also collects orphans.
INIT = "echo ready; exec >/dev/null 2>&1; until cat; do sleep 1; done"

# Runs "$@". The engine closes the streams as it returns, so relays then discard what background jobs write.
COMMAND = f"""
own=/dev/shm/${MARK} merge=$1
shift
mkdir "$own" && mkfifo "$own/1" "$own/2" || exit 125
relay() {{ cat 2>/dev/null; exec cat >/dev/null 2>&1; }}
relay <"$own/1" & out=$!
relay <"$own/2" >&2 & err=$!
trap : HUP INT TERM USR1
(exec >"$own/1" 2>"$own/2"; [ -z "$merge" ] || exec 2>&1; exec "$@")
status=$?
exec >/dev/null 2>&1
(sleep 0.1; kill -USR1 $$) & timer=$!
wait $out $err
kill $timer
rm -r "$own"
exit $status
"""

# Kills what carries the mark $1, with its sessions and descendants. They are stopped first, so that none
# forks out of reach. Taking the command's folder keeps one that has not started yet from starting.
KILL = f"""
mark=$1 seen=' ' fresh=1
mkdir -p "/dev/shm/$mark"
while [ -n "$fresh" ]; do
    fresh=
    for process in /proc/[0-9]*; do
        pid=${{process#/proc/}}
        case $seen in *" $pid "*) continue ;; esac
        stat=$(cat "$process/stat") || continue
        set -- ${{stat##*) }}
        case $seen in
            *" $2 "* | *" $4 "*) ;;
            *) grep -q "{MARK}=$mark" "$process/environ" || continue ;;
        esac
        kill -STOP "$pid"
        seen="$seen$pid " fresh=1
    done
done
kill -KILL $seen
exit 0
"""

# Succeeds if there is only the first process, its `cat` and this one.
IS_IDLE = "set -- /proc/[0-9]*; [ $# -le 3 ]"
