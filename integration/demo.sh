#!/usr/bin/env bash
# Shows agentfs at work on a scratch store. Usage: demo.sh PATH-OF-AGENTFS
set -euo pipefail

agentfs=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
scratch=$(mktemp -d)
mounted=
clean_up() {
	cd /
	[ -z "$mounted" ] || "$agentfs" unmount --force "$scratch/mnt"
	rm -rf "$scratch"
}
trap clean_up EXIT

# show prints a command and what it gives, with long lines shortened.
show() {
	printf '\n$ %s\n' "$1"
	eval "$1" | awk '{ print (length($0) > 200 ? substr($0, 1, 170) "... (" length($0) " characters)" : $0) }'
}
command -v sha256sum >/dev/null || sha256sum() { shasum -a 256 "$@"; }

cp "$(dirname "$0")/testdata/demo.png" "$scratch/"
cd "$scratch"
jq -nc --arg png "$(base64 <demo.png | tr -d '\n')" '
	{type: "message", message: {role: "user", content: [{type: "image", mimeType: "image/png", data: $png}]}},
	{type: "message", message: {role: "toolResult", content: [{type: "text", text: ("log " * 150000)}]}}
' >with-images.jsonl

"$agentfs" mount --daemon --log log --store store mnt
mounted=yes
cd mnt

show 'mkdir sessions/demo'
show 'cat ../with-images.jsonl >> sessions/demo/session.jsonl'
show 'head -n 1 sessions/demo/stored.jsonl     # on disk, the image is a reference'
show 'jq -c . sessions/demo/session.jsonl      # the image is back, and the long string is cut'
show 'sha256sum blobs/* ../demo.png            # the blob is the PNG, and matches its name'
show 'seq 100000 > sessions/demo/spill/bash'
show 'tail -n 1 sessions/demo/spill/bash'
show 'grep -c . sessions/demo/artifacts/0.bash.log'
show "echo '{\"findings\":[{\"title\":\"leak\"}]}' > sessions/demo/agent/+Reviewer.md"
show 'cat agent/0-Reviewer.md'
show 'cat agent/0-Reviewer/findings/0/title'
show "cat 'agent/0-Reviewer/.findings[0]'"
