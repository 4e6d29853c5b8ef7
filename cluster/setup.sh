#!/usr/bin/env bash
# Installs the checkout that holds this script into its .venv, at the versions of constraints.txt.
# `ray up` runs it on every node, and again whenever the code has changed.
set -euo pipefail
cd "$(dirname "$0")/.."

PYTHON=3.11 # The one that constraints.txt was resolved for.
UV=0.13.8

# pip comes last into a new environment, so one whose making was cut short is made again.
if [ ! -x .venv/bin/pip ]; then
  if "python$PYTHON" -c 'import ensurepip' 2>/dev/null; then
    "python$PYTHON" -m venv --clear .venv
  else
    tools=$(mktemp -d)
    trap 'rm -rf "$tools"' EXIT
    python3 -m pip install --quiet --target "$tools" "uv==$UV"
    "$tools/bin/uv" venv --clear --seed --no-project --python "$PYTHON" .venv
  fi
fi

.venv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable .

# Ray runs every command in an interactive shell, and expects to find `ray` there.
line="export PATH=\"$PWD/.venv/bin:\$PATH\""
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
