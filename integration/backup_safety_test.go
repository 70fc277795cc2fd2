package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestDamageDoesNotReachTheBackup(t *testing.T) {
	for name, damage := range map[string]string{
		"a flipped byte":   `printf '\001' | dd of=$f bs=1 seek=$(($(stat -c %s $f) / 2)) conv=notrunc status=none`,
		"a flipped bit":    `python3 -c 'import sys; f = open(sys.argv[1], "r+b"); f.seek(f.read().index(b":500}") + 1); f.write(b"7")' $f`,
		"a zeroed start":   `dd if=/dev/zero of=$f bs=512 count=1 conv=notrunc status=none`,
		"an emptied file":  `: > $f`,
		"a shortened file": `truncate -s -1001 $f`,
	} {
		t.Run(name, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			m.Sh(`mkdir sessions/s; seq 1000 | sed 's/.*/{"n":&}/' | tee $WORK/in sessions/s/session.jsonl > files/a.jsonl; agentfs backup $WORK/b
				echo {} > files/new.jsonl`)
			m.Stop()
			m.Sh(`for f in $STORE/.agentfs/files/a.jsonl $STORE/sessions/*/*_s.jsonl; do ` + damage + `; done`)
			for range 2 {
				r := m.TryCLI("backup", m.Work+"/b")
				assert.Equal(t, 1, r.Code)
				assert.Regexp(t, `(?s)sessions/s/session.jsonl: .*keeps its older copy.*files/a.jsonl: .*keeps its older copy`, r.Stderr)
			}
			mountBackup(t, m).Sh(`cmp files/a.jsonl $STORE/../in; cmp sessions/s/session.jsonl $STORE/../in; test -s files/new.jsonl`)
		})
	}
}

func TestBackupRefusesAnUnexplainedLoss(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir files/d; for n in 1 2 3 4 5 6 7; do echo "{\"n\":$n}" > files/d/$n.jsonl; done; agentfs backup $WORK/b
		mv files/d files/e; agentfs backup $WORK/b
		for f in files/e/*; do mv $f $f.old; done; agentfs backup $WORK/b
		rm files/e/[1-4].*; agentfs backup $WORK/b
		rm $STORE/.agentfs/files/e/[56].*`)
	assert.Regexp(t, `lost 2 of the backup's 3 conversations.*--force`, m.ShFails(`agentfs backup $WORK/b`))
	assert.Len(t, strings.Fields(m.Sh(`ls $WORK/b/.agentfs/files/e`)), 3)
	assert.Contains(t, m.Sh(`agentfs backup --force $WORK/b`), "2 moved to the backup's trash")
}

func TestBackupKnowsItsStoreWithoutTheID(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir files/.adopting-notes; echo mine > files/.adopting-notes/n; sleep 0.1; agentfs backup $WORK/b
		rm $STORE/.agentfs/id; agentfs backup $WORK/b; cmp $STORE/.agentfs/id $WORK/b/.agentfs/id`)
	assert.Equal(t, "mine\n", m.Sh(`cat $WORK/b/.agentfs/files/.adopting-notes/n`))
}

func TestAnyWriteMarksABackupAsInUse(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`agentfs new s; agentfs backup $WORK/b; agentfs --store $WORK/b gc --apply; agentfs --store $WORK/b fsck --repair; agentfs backup $WORK/b`)
	for _, write := range []string{"fork s child", "undelete sessions/child", "move s /else/where"} {
		assert.Contains(t, m.ShFails(`agentfs --store $WORK/b `+write+`; agentfs backup $WORK/b`), "newer work", write)
		m.Sh(`agentfs backup --force $WORK/b; agentfs backup $WORK/b`)
	}
	harness.Mount(t, harness.Options{Store: m.Work + "/b"})
	assert.Contains(t, m.ShFails(`agentfs backup --force $WORK/b; agentfs backup $WORK/b`), "newer work", "the mount can still write")
}
