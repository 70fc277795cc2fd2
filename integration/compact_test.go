package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withHistory defines lines FROM TO, and makes $WORK/t.jsonl: 20,000 lines with
// one image in the middle.
const withHistory = withImages + `lines() { seq -f '{"n":%g,"text":"the test reads the file"}' "$1" "$2"; }
	test -e "$WORK/t.jsonl" || { shot a; { lines 1 10000; cat "$WORK/a.jsonl"; lines 10002 20000; } > "$WORK/t.jsonl"; }
	stored="$STORE/.agentfs/files/t.jsonl"
	flip() { python3 -c 'import sys; f = open(sys.argv[1], "r+b"); f.seek(int(sys.argv[2])); b = f.read(1)[0]; f.seek(-1, 1); f.write(bytes([b ^ 2]))' "$stored" "$1"; }
	`

func TestCompactChangesNothingThatProgramsSee(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	out := m.Sh(withHistory + `mkdir files/d; cp "$WORK/t.jsonl" files/d/; ln files/d/t.jsonl files/d/link; touch -t 200102030405 files/d/link
		describe() { stat -c '%s %y %i %h %a' files/d/t.jsonl; }
		before=$(describe); exec 3<files/d/t.jsonl 4>>files/d/t.jsonl; read -r first <&3
		agentfs compact; agentfs compact
		test "$(describe)" = "$before"; cmp files/d/link "$WORK/t.jsonl"
		lines 20001 20001 | tee -a "$WORK/t.jsonl" >&4
		cmp <(echo "$first"; cat <&3) "$WORK/t.jsonl"
		tail -c +64 "$STORE/.agentfs/files/d/t.jsonl" | zstd -dcf | jq -s length
		for f in files/d/t.jsonl "$WORK/t.jsonl"; do printf patch | dd of="$f" bs=1 seek=500 conv=notrunc status=none; truncate -s -100 "$f"; done
		cmp files/d/t.jsonl "$WORK/t.jsonl"; agentfs fsck >/dev/null`)
	assert.Regexp(t, `^Compressed 1 transcript from 8\d\d kB to [\d.]+ kB\.\nNothing to compress\.\n20001\n$`, out)

	var usage struct {
		Directories []struct {
			Name                        string
			Saving, Images, Compression int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(m.CLI("du", "--json")), &usage))
	require.Len(t, usage.Directories, 1)
	d := usage.Directories[0]
	assert.Equal(t, "d", d.Name)
	assert.InDelta(t, 50_000, d.Images, 1000)
	assert.InDelta(t, 870_000, d.Compression, 20_000)
	assert.Regexp(t, `(?m)^d +1\.1 MB .* (49|50) kB +8\d\d kB$`, m.CLI("du"))
}

func TestAMountCompressesWhatIsIdle(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: []string{"AGENTFS_COMPRESS_AFTER=1s"}})
	m.Sh(withHistory + `cp "$WORK/t.jsonl" files/busy.jsonl; touch -t 209901010000 files/busy.jsonl; cp "$WORK/t.jsonl" files/`)
	storedSize := func(name string) int64 {
		info, err := os.Stat(m.StorePath(".agentfs/files", name))
		require.NoError(t, err)
		return info.Size()
	}
	harness.Eventually(t, "it is compressed", func() bool { return storedSize("t.jsonl") < 100_000 })
	m.Sh(`cmp files/t.jsonl "$WORK/t.jsonl"`)
	assert.Greater(t, storedSize("busy.jsonl"), int64(800_000))
	assert.Contains(t, m.ShFails(`AGENTFS_COMPRESS_AFTER=7 agentfs mount "$WORK/m"`), "7d or 2w")
}

func TestOneWrongBitInATranscriptsStructure(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	for _, at := range []string{"3", "16", "30", "100", "$(grep -abo '^#' $stored | tail -n 1 | cut -d: -f1)"} {
		m.Sh(withHistory + `cp "$WORK/t.jsonl" files/; flip ` + at + `; agentfs gc --apply --min-age 0; cmp files/t.jsonl "$WORK/t.jsonl"`)
		assert.Contains(t, m.TryCLI("fsck").Stdout, "files/t.jsonl: damaged-file", at)
		assert.Contains(t, m.CLI("fsck", "--repair"), "20000 lines are kept, and nothing is lost; the original is .agentfs/.quarantine/")
		m.Sh(`echo {} >> files/t.jsonl; cmp files/t.jsonl <(cat "$WORK/t.jsonl"; echo {}); agentfs fsck; rm files/t.jsonl`)
	}
}

func TestATranscriptWithoutItsFirstSector(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	wipe := withHistory + `{ cat "$WORK/t.jsonl"; shot b; cat "$WORK/b.jsonl"; } > files/t.jsonl; dd if=/dev/zero of="$stored" count=1 conv=notrunc status=none; `
	assert.Contains(t, m.ShFails(wipe+`cat files/t.jsonl`), "Input/output error")
	assert.Contains(t, m.ShFails(`agentfs gc --apply --min-age 0`), "fsck --repair")
	assert.Len(t, m.Sh(`ls "$STORE/.agentfs/files-blobs"`), 2*65)
	assert.Regexp(t, `lines of 20\d{4} bytes are lost, at the start and after line 9991`, m.CLI("fsck", "--repair"))
	assert.Equal(t, "19991\n", m.Sh(`jq -s length files/t.jsonl; cmp <(tail -n 1 files/t.jsonl) "$WORK/b.jsonl"`))

	assert.Equal(t, "19992\n", m.Sh(wipe+`echo {} >> files/t.jsonl; jq -s length files/t.jsonl`))
	assert.Contains(t, m.Log(), "repaired a damaged transcript")
	m.Sh(wipe + `cp "$WORK/t.jsonl" files/; cmp files/t.jsonl "$WORK/t.jsonl"`)
}

func TestReadsAreRightUpToADamagedFrame(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withHistory + `lines 1 100000 | tee "$WORK/long" > files/t.jsonl; agentfs compact; flip $(($(stat -c %s "$stored") / 2))`)
	assert.Contains(t, m.ShFails(`cat files/t.jsonl > "$WORK/read"`), "Input/output error")
	const frame, line = 3 << 19, 50
	long, read := contentOf(t, m.Work+"/long"), contentOf(t, m.Work+"/read")
	assert.True(t, strings.HasPrefix(long, read))
	assert.InDelta(t, frame, len(read), 4096+line)
	assert.Regexp(t, `(?s)damaged frame.*100000 lines are kept, and nothing is lost`, m.CLI("fsck", "--repair"))
	m.Sh(`cmp files/t.jsonl "$WORK/long"; agentfs fsck`)
}
