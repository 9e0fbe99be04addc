#!/bin/sh
# Runs `pgn prepare` with the given arguments, from any folder. Try --help.
set -eu

checkout=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")/.." && pwd)
if [ -x "$checkout/.venv/bin/python" ]; then
    PYTHONPATH="$checkout${PYTHONPATH:+:$PYTHONPATH}" exec "$checkout/.venv/bin/python" -m pgn_fairseq prepare "$@"
elif command -v pgn >/dev/null; then
    exec pgn prepare "$@"
fi
echo "prepare_data.sh: pgn_fairseq is not installed. Run \`make install\` in $checkout." >&2
exit 1
