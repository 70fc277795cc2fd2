package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// withTurns has Claude Code's lines, all of one length, and zeroes blocks of a stored file.
const withTurns = `turns() { python3 -c 'import sys, random
for n in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
    print("""{"parentUuid":null,"type":"user","sessionId":"c1a0de77","uuid":"u%05d","cwd":"/tmp","timestamp":"2026-03-04T05:06:07Z","message":{"role":"user","content":"turn %05d secret-%05d %s"}}""" % (n, n, n, random.Random(n).randbytes(200).hex()))' "$@"; }
	zero() { dd if=/dev/zero of="$STORE/.agentfs/files/$1" bs=4096 seek=$2 count=$3 conv=notrunc status=none; }
	`

func TestBackupKeepsTheLinesThatARepairLost(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withTurns + `echo {} > files/a.jsonl; turns 1 1000 > files/a.jsonl; agentfs compact; agentfs backup $WORK/b
		echo secret-00007 | agentfs redact --apply; turns 1001 1002 >> files/a.jsonl; agentfs backup $WORK/b
		cp files/a.jsonl $WORK/in; zero a.jsonl 20 10`)
	refusal := m.ShFails(`agentfs backup $WORK/b`)
	assert.Contains(t, refusal, "agentfs: files/a.jsonl: it has a damaged frame")
	assert.Equal(t, 1, strings.Count(refusal, ".jsonl"), refusal)
	assert.Equal(t, 1, strings.Count(m.TryCLI("fsck").Stdout, "files/a.jsonl"))

	for _, change := range []string{`agentfs fsck --repair`, `turns 1003 2500 >> files/a.jsonl`} {
		m.Sh(withTurns + change)
		r := m.TryCLI("backup", m.Work+"/b")
		assert.Equal(t, 1, r.Code, change)
		assert.Regexp(t, `files/a.jsonl: it has lost .*--force.*keeps its older copy`, r.Stderr)
	}
	mountBackup(t, m).Sh(`cmp files/a.jsonl $STORE/../in`)
	assert.Contains(t, m.Sh(`agentfs backup --force $WORK/b`), "1 moved to the backup's trash")
}

func TestBackupTellsALostMiddleFromAnEdit(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withTurns + `turns 1 300 > files/a.jsonl; sleep 0.1; agentfs backup $WORK/b
		mv files/a.jsonl files/b.jsonl; turns 301 900 > files/a.jsonl; agentfs backup $WORK/b
		sed -i 5d files/a.jsonl; touch -d 2020-01-01 files/a.jsonl; agentfs compact; agentfs backup $WORK/b
		zero a.jsonl 10 5; agentfs fsck --repair`)
	assert.Contains(t, m.ShFails(`agentfs backup $WORK/b`), "files/a.jsonl: it has lost", "the earlier edit does not explain it")
}

func TestBackupRefusesDamagedTextFiles(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withTurns + `turns 1 50 | jq -s . | tee files/{zeroed,cut,edited}.json files/notes.md > $WORK/in; agentfs backup $WORK/b
		zero zeroed.json 1 1; zero notes.md 0 1; truncate -s 5000 $STORE/.agentfs/files/cut.json; echo '[1]' > files/edited.json`)
	r := m.TryCLI("backup", m.Work+"/b")
	assert.Equal(t, 1, r.Code)
	assert.Regexp(t, `(?s)cut.json: it is no longer valid JSON.*notes.md: .*NUL.*zeroed.json: .*NUL`, r.Stderr)
	m.Sh(`cd $WORK/b/.agentfs/files; for f in zeroed.json cut.json notes.md; do cmp $f $WORK/in; done; test $(< edited.json) = '[1]'
		agentfs backup --force $WORK/b`)
}

func TestOnlyStoredDamagePointsToFsck(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withTurns + `{ turns 1 100; printf '\0\0\n'; turns 101 200; } | tee $WORK/plain.jsonl > files/a.jsonl; agentfs compact; agentfs fsck`)
	for _, args := range [][]string{{"search", "turn"}, {"show", "c1a0de77"}, {"show", m.Work + "/plain.jsonl"}} {
		assert.Regexp(t, `some of its lines are damaged\n$`, m.TryCLI(args...).Stderr, args)
	}
	m.Sh(withTurns + `zero a.jsonl 3 1`)
	for _, command := range []string{"search turn", "resume --print --cwd /tmp files/a.jsonl"} {
		assert.Regexp(t, `files/a.jsonl: it has a damaged frame.*agentfs fsck --repair`, m.TryCLI(strings.Fields(command)...).Stderr, command)
	}
}

func TestResumeNamesAFileThatIsDamagedAfterItsStart(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withTurns + `turns 1 4000 > files/a.jsonl; agentfs compact; zero a.jsonl 150 1`)
	assert.Regexp(t, `files/a.jsonl: it has a damaged frame.*agentfs fsck --repair`, m.ShFails(`agentfs resume --print c1a0de77`))
}
