package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// withSecret makes $WORK/t.jsonl, a conversation that has the secret in its title, and
// $WORK/want, the same once redacted. unpacked prints all that the store and the cache hold.
const withSecret = `secret=sk-live-4f9a27c1; filler=XXXXXXXXXXXXXXXX
	say() { printf '{"parentUuid":null,"type":"user","sessionId":"0a1b","cwd":"/srv/shop","timestamp":"2026-01-02T03:04:05Z","uuid":"u%s","message":{"role":"user","content":"%s"}}\n' "$1" "$2"; }
	test -e "$WORK/t.jsonl" || { say 0 "use $secret"; for n in $(seq 400); do say $n "step $n"; done; say 401 "again $secret"; } > "$WORK/t.jsonl"
	sed "s/$secret/$filler/" "$WORK/t.jsonl" > "$WORK/want"
	redact() { echo "$secret" | agentfs redact "$@"; }
	unpacked() { find "$STORE" "${XDG_CACHE_HOME:-$HOME/.cache}" -type f 2>/dev/null | while read -r f; do cat "$f"; zstd -dcq < "$f" || tail -c +64 "$f" | zstd -dcq || true; done 2>/dev/null; }
	`

func TestRedactLeavesNoCopyAndLosesNothingElse(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withSecret + `mkdir files/p sessions/s
		for name in kept removed overwritten damaged open; do cp "$WORK/t.jsonl" files/p/$name.jsonl; done
		agentfs compact; touch -t 200102030405 files/p/kept.jsonl; rm files/p/removed.jsonl
		dd if="$WORK/want" of=files/p/overwritten.jsonl bs=300 count=1 conv=notrunc status=none
		dd if=/dev/zero of="$STORE/.agentfs/files/p/damaged.jsonl" bs=200 count=1 conv=notrunc status=none; agentfs fsck --repair
		zstd -q < "$WORK/t.jsonl" > files/p/packed.jsonl.zst; gzip < "$WORK/t.jsonl" > files/p/notes.gz
		echo "KEY=$secret" > files/p/env; chmod 400 files/p/env
		cat "$WORK/t.jsonl" >> sessions/s/session.jsonl; { seq 20000; echo $secret; } > sessions/s/spill/bash
		agentfs search again > /dev/null; find history | grep 4f9a27c1; cat history/*/*.md > /dev/null`)
	open := openPath(t, m.Path("files/p/open.jsonl"), os.O_RDWR|os.O_APPEND)
	defer open.Close()
	m.Sh(`rm files/p/open.jsonl`)

	listing := m.Sh(withSecret + `redact; cmp files/p/kept.jsonl "$WORK/t.jsonl"`)
	for _, place := range []string{"2  files/p/kept.jsonl", "2  files/p/packed.jsonl.zst", "removed.jsonl", ".quarantine", "0.bash.log", "--apply", "backups"} {
		assert.Contains(t, listing, place)
	}
	assert.Contains(t, m.Sh(withSecret+`redact --apply`), "Replaced the text")
	assert.Contains(t, m.Sh(withSecret+`redact`), "not in the store")
	m.Sh(withSecret + `agentfs undelete files/p/removed.jsonl
		for name in kept removed overwritten damaged; do cmp files/p/$name.jsonl "$WORK/want"; done
		zstd -dc files/p/packed.jsonl.zst | cmp - "$WORK/want"; zcat < files/p/notes.gz | cmp - "$WORK/want"
		tail -n 402 sessions/s/session.jsonl | cmp - "$WORK/want"; agentfs fsck`)
	assert.Equal(t, "2001\n400 KEY=XXXXXXXXXXXXXXXX\n%agentfs-files-v3\n", m.Sh(
		`date -r files/p/kept.jsonl +%Y; echo $(stat -c %a files/p/env; cat files/p/env); head -n 1 "$STORE/.agentfs/files/p/kept.jsonl"`))
	harness.Eventually(t, "the pages have lost it", func() bool {
		return !strings.Contains(m.Sh(`find history; cat history/*/*.md || true`), "4f9a27c1")
	})
	assert.Equal(t, "0\n", m.Sh(withSecret+`agentfs search again > /dev/null; unpacked | grep -ac 4f9a27c1 || true`))

	writeText(t, open, "{}\n")
	got := make([]byte, 1<<20)
	n, _ := open.ReadAt(got, 0)
	assert.True(t, string(got[:n]) == contentOf(t, m.Work+"/want")+"{}\n")
}

func TestRedactReachesBlobs(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	const script = withSecret + `image() { printf '{"type":"message","message":{"content":[{"type":"image","data":"%s"}]}}\n' "$({ seq 9000; echo "$1"; } | base64 -w0)"; }
		token=$(seq 9000 | gzip | base64 -w0); token=${token:0:16000}
		`
	m.Sh(script + `mkdir sessions/s; image $secret | tee files/image.jsonl >> sessions/s/session.jsonl; say 1 "key-$token" > files/token.jsonl
		test $(ls blobs | wc -l) = 2; redact --apply; echo "key-$token" | agentfs redact --apply
		cmp files/image.jsonl <(image $filler); cmp <(tail -n 1 sessions/s/session.jsonl) <(image $filler)
		cmp files/token.jsonl <(say 1 "XXXX${token//?/X}"); agentfs fsck`)
	assert.Equal(t, "0\n", m.Sh(script+`{ unpacked; for b in "$STORE"/.agentfs/files-blobs/*; do base64 -w0 "$b"; done; } | grep -acF -e $secret -e "${token:100:40}" || true`))
}

func TestRedactRefusesAndReports(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	assert.Contains(t, m.ShFails(`echo short | agentfs redact --apply`), "too short")
	assert.NotContains(t, m.ShFails(`agentfs redact sk-live-4f9a27c1 < /dev/null`), "4f9a27c1")
	out := m.ShFails(withSecret + `touch files/$secret.txt; zstd -q "$WORK/t.jsonl"; head -c 500 "$WORK/t.jsonl.zst" > files/cut.jsonl.zst; redact --apply`)
	assert.Contains(t, out, "files/XXXXXXXXXXXXXXXX.txt: its name")
	assert.Contains(t, out, "files/cut.jsonl.zst: it does not decompress")
}

func TestRedactFailsWhileWritesWaitForTheMount(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	m.Stop()
	const redact = `echo sk-live-12345678 | agentfs redact --apply`
	m.Sh(redact + `; echo '{"key":"sk-live-12345678"}' >> "$P/old/a.jsonl"`)
	assert.Contains(t, m.ShFails(redact), "1 file of "+inPlace+", written while the mount was down")
	m.Start()
	assert.Contains(t, m.Sh(redact), "Replaced the text at 1 place")
}

func TestATranscriptThatSedReplacedIsCompressedAgain(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	out := m.Sh(withHistory + `cp "$WORK/t.jsonl" files/; sed -i s/reads/wrote/ files/t.jsonl "$WORK/t.jsonl"; chmod 640 files/t.jsonl
		describe() { stat -c '%s %y %a' files/t.jsonl; }; before=$(describe)
		{ agentfs compact; } 3>> files/t.jsonl; sleep 0.1
		agentfs compact; cmp files/t.jsonl "$WORK/t.jsonl"; test "$(describe)" = "$before"
		cat "$WORK/a.jsonl" | tee -a files/t.jsonl >> "$WORK/t.jsonl"; cmp files/t.jsonl "$WORK/t.jsonl"
		agentfs gc --apply --min-age 0 > /dev/null; agentfs fsck`)
	assert.Regexp(t, `^Nothing to compress.\nCompressed 1 transcript from 1.1 MB to \d\d kB.\nChecked 1 blob and 1 transcript`, out)
}

func TestRedactReachesARemovedSessionThatIsOpenAndImportKeepsItsWork(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withSecret + `mkdir "$WORK/src" sessions/s; cp "$WORK/t.jsonl" "$WORK/src/"; agentfs import "$WORK/src"
		cat "$WORK/t.jsonl" >> sessions/s/session.jsonl; exec 3< sessions/s/session.jsonl; rm -r sessions/s
		agentfs gc --apply --min-age 0; redact --apply | grep -x "  .*/src"; tail -n 402 <&3 | cmp - "$WORK/want"
		say 402 more | tee -a "$WORK/src/t.jsonl" >> "$WORK/want"; agentfs import "$WORK/src"; cat files/*src/* | cmp - "$WORK/want"`)
}
