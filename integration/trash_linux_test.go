package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestRemovingMakesRoomOnAFullDisk(t *testing.T) {
	for _, limit := range []string{"no blocks", "no inodes either"} {
		m, _ := withSmallDisk(t)
		m.Sh(`seq 100000 | sed 's/.*/{"n":&}/' | tee -a $F > files/a.jsonl`)
		fillDisk(t, m, 0)
		if limit != "no blocks" {
			m.Sh(`mount -o remount,nr_inodes=200 $STORE; for n in $(seq 200); do touch $STORE/$n 2>/dev/null || break; done`)
		}
		m.Sh(`rm -r sessions/s files/a.jsonl; agentfs gc --apply --min-age 0`)
		assert.Empty(t, m.Sh(`find sessions files -mindepth 1; head -c 2000000 /dev/zero > $STORE/room`), limit)
	}
}

func TestTheTrashWithSessionsOnAnotherDisk(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir -p $STORE/sessions; mount -t tmpfs tmpfs $STORE/sessions`)
	m.Start()
	m.Sh(`mkdir sessions/s; cd sessions/s; echo {} | tee session.jsonl > artifacts/note; cd ..; rm -r s; agentfs undelete sessions/s`)
	assert.Equal(t, "{}\n{}\n", m.Sh(`cat sessions/s/{session.jsonl,artifacts/note}`))
}

func TestABackupThatDoesNotFitStillOpens(t *testing.T) {
	m, _ := withConversation(t)
	m.Sh(`mkdir sessions/s $WORK/b; mount -t tmpfs -o size=1m tmpfs $WORK/b; tee sessions/s/session.jsonl < $WORK/in > files/a.jsonl; agentfs backup $WORK/b
		seq 200000 | sed 's/.*/{"n":&}/' | tee -a sessions/s/session.jsonl >> files/a.jsonl`)
	assert.Contains(t, m.ShFails(`agentfs backup $WORK/b`), "no space left")
	b := harness.Mount(t, harness.Options{Store: m.Work + "/b", Flags: []string{"--read-only"}})
	b.Sh(`agentfs fsck; cmp sessions/s/session.jsonl $STORE/../in; cmp files/a.jsonl $STORE/../in`)
}

func TestAReaderKeepsItsImagesOnAFullDisk(t *testing.T) {
	m, transcript := withSmallDisk(t)
	content := pictureRecord(pictureBytes(1, 30_000))
	writePath(t, transcript, content)
	m.Sh(`exec 3< $F; cat /dev/zero > $STORE/ballast || true; rm -r sessions/s; agentfs gc --apply --min-age 0; cat <&3 > $WORK/read`)
	assert.Equal(t, content, contentOf(t, m.Work+"/read"))
}
