#!/usr/bin/env bash
# `start.sh ray start ...` starts this node's Ray, in place of the one that it started last.
# Ray's own way, `ray stop`, would also end every other Ray of this user on the machine.
set -euo pipefail

# A job submitted without --working-dir runs in the folder that Ray was started in.
cd "$(dirname "$0")/.."

# The Deep Learning AMI lists its own CUDA libraries here, and they would hide torch's.
LD_LIBRARY_PATH=$(tr : '\n' <<<"${LD_LIBRARY_PATH:-}" | sed '\|^/usr/local/cuda|d; /^$/d' | paste -sd:)
export LD_LIBRARY_PATH

# Secrets and other variables that do not belong in a cluster file.
if [ -f ~/.analepsis.env ]; then
  set -a
  # shellcheck source=/dev/null
  source ~/.analepsis.env
  set +a
fi

# `ray job stop` kills after 3 seconds otherwise: too few to save and upload a checkpoint.
export RAY_JOB_STOP_WAIT_TIME_S=${RAY_JOB_STOP_WAIT_TIME_S:-300}

# Named after the host, as nodes may share a home.
record=.ray-group-$HOSTNAME
# After a reboot the id may be another program's, so it counts only while it has Ray's servers.
running() { pgrep --pgroup "$1" --runstates D,R,S --exact 'raylet|gcs_server' >/dev/null; }

if group=$(cat "$record" 2>/dev/null) && running "$group"; then
  # Ray's end would kill its jobs outright, so they get their time to save first.
  if supervisors=$(pgrep -d, --session "$group" --full '^ray::JobSupervisor') &&
    jobs=$(pgrep -d, --parent "$supervisors"); then
    for job in ${jobs//,/ }; do kill -TERM -- "-$job" || true; done
    for _ in $(seq "$RAY_JOB_STOP_WAIT_TIME_S"); do
      pgrep --pgroup "$jobs" --runstates D,R,S >/dev/null && sleep 1
    done
  fi
  kill -TERM -- "-$group"
  for _ in $(seq 30); do running "$group" && sleep 1; done
  kill -KILL -- "-$group" 2>/dev/null || true
fi

ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"
# shellcheck disable=SC2016
exec setsid --wait bash -c 'echo $$ >"$0"; exec "$@"' "$record" "$@"
