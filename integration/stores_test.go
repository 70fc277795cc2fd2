package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// testdata/omp-store was written by oh-my-pi 18.2.3: a session and its fork.
const (
	ompParent = "01a2ae18-5ba0-7795-b181-e9dba74d9810"
	ompFork   = "01a2ae18-5bb9-769e-91ba-986ec91b449a"
	ompImage  = "0994a1e42eba93087c5ea9117358f9d06a647e68f30089fa9c568917d72c2cd3"
)

func withCopyOf(t *testing.T, fixture string, flags ...string) *harness.FS {
	m := harness.New(t, harness.Options{Flags: flags})
	require.NoError(t, os.CopyFS(m.StorePath(), os.DirFS("testdata/"+fixture)))
	return m
}

func TestOhMyPiStoreReadsInPlace(t *testing.T) {
	m := withCopyOf(t, "omp-store", "--read-only")
	const survey = `cd $STORE; find . -printf '%p %m %s %T@ %C@\n' | sort`
	before := m.Sh(survey)
	m.Start()
	assert.Equal(t, []string{ompImage, ompParent, ompFork}, strings.Fields(m.Sh(`ls blobs; ls sessions`)))
	for _, id := range []string{ompParent, ompFork} {
		assert.Equal(t, ompImage+"  -\n", m.Sh(`jq -r '.message.content[1]?.data // empty' sessions/`+id+`/session.jsonl | base64 -d | sha256sum`))
		m.Sh(`cmp sessions/` + id + `/artifacts/0 $STORE/sessions/*/*` + id + `/0.bash.log; cmp sessions/` + id + `/stored.jsonl $STORE/sessions/*/*` + id + `.jsonl`)
	}
	assert.Equal(t, "leak\nThe banner is in header.css.\n", m.Sh(`cat agent/0-Reviewer/findings/0/title agent/0-Reviewer.0-Scout.md`))
	m.Sh(`grep -r banner . > /dev/null`)
	for _, change := range []string{`mkdir sessions/x`, `echo '{}' >> sessions/` + ompFork + `/session.jsonl`, `echo x > blobs/x`, `echo fork x > sessions/` + ompFork + `/ctl`} {
		assert.Contains(t, m.ShFails(change), "Read-only file system")
	}
	m.Stop()
	assert.Equal(t, before, m.Sh(survey))
}

func TestAnotherProgramsChangesShow(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := withCopyOf(t, "omp-store")
	m.Start()
	m.Sh(`cat sessions/*/session.jsonl agent/*.md > /dev/null`)
	for _, c := range []struct{ change, look, want string }{
		{`echo '{"n":1}' >> $P.jsonl`, `tail -n 1 sessions/$ID/session.jsonl`, `{"n":1}`},
		{`printf Checkoff | dd of=$P.jsonl bs=1 seek=31 conv=notrunc status=none`, `head -n 1 sessions/$ID/session.jsonl | jq -r .title`, "Checkoff button / z-index"},
		{`sed -i 1,2d $P.jsonl`, `head -n 1 sessions/$ID/session.jsonl | jq '.message.content[1].data | length'`, "8252"},
		{`{ echo '{}'; cat $P.jsonl; } > $WORK/x; cat $WORK/x > $P.jsonl`, `sed -n 2p sessions/$ID/session.jsonl | jq '.message.content[1].data | length'`, "8252"},
		{`echo '[7]' > $P/New.md`, `cat agent/New/0`, "7"},
		{`echo '{"n":2}' > 2027-01-01T00-00-00-000Z_$ID.jsonl`, `cat "sessions/$ID~2/session.jsonl"`, `{"n":2}`},
		{`mkdir bare; echo '{}' | tee bare.jsonl > bare/0-Sub.jsonl`, `ls sessions | tail -n 1; ls sessions | wc -l`, "bare\n4"},
		{`rm -r $P*`, `cat sessions/$ID/session.jsonl`, `{"n":2}`},
	} {
		const names = "ID=" + ompParent + "; P=./-shop/2026-12-25T16-46-01-632Z_$ID; "
		m.Sh(names + `cd $STORE/sessions; ` + c.change)
		harness.Eventually(t, c.change, func() bool { return m.Try(names+c.look).Stdout == c.want+"\n" })
	}
}
