package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withSyncsTraced mounts a store with the session s. Its function runs a script
// and returns the daemon's syncs and renames meanwhile, in order.
func withSyncsTraced(t *testing.T) (*harness.FS, func(script string) []string) {
	m := harness.New(t, harness.Options{Env: []string{"F=sessions/s/session.jsonl"}})
	trace := filepath.Join(m.Work, "trace")
	m.Wrapper = []string{"strace", "-f", "--seccomp-bpf", "--successful-only", "-y", "-s", "256", "-o", trace, "-e", "trace=/sync,/^rename"}
	m.Start()
	m.Sh(withImages + `shot a; shot b; mkdir sessions/s`)
	call := regexp.MustCompile(`(?m)^\d+ +(?:rename\w*\(.*<([^>]*)>, "([^"]*)"|\w*sync\w*\((?:\d+<([^>]*)>)?)`)
	varying := regexp.MustCompile(`[-\dT]{23}Z_|\.agentfs-|-[A-Z2-7]{26}`)
	names := strings.NewReplacer(m.Store+"/", "", "sessions/default", "project",
		hexSum(contentOf(t, filepath.Join(m.Work, "a"))), "a", hexSum(contentOf(t, filepath.Join(m.Work, "b"))), "b")
	return m, func(script string) (calls []string) {
		before := len(contentOf(t, trace))
		m.Sh(script)
		for _, c := range call.FindAllStringSubmatch(contentOf(t, trace)[before:], -1) {
			text := "sync " + c[3]
			if c[2] != "" {
				text = "rename to " + c[1] + "/" + c[2]
			}
			calls = append(calls, varying.ReplaceAllString(names.Replace(text), ""))
		}
		return calls
	}
}

func TestFsyncOrder(t *testing.T) {
	harness.AlsoPortable(t)
	m, traced := withSyncsTraced(t)
	file := []string{"sync project/s.jsonl", "sync project", "sync sessions"}
	assert.Equal(t, []string{"rename to blobs/a"}, traced(`
		cat $WORK/a.jsonl > $F; printf '{"n":' >> $F; echo '1}' >> $F
		seq 20000 > sessions/s/spill/bash; echo '{}' > sessions/s/agent/+Out.md`), "ordinary writes wait for no disk")
	assert.Equal(t, append([]string{"sync blobs/a", "sync blobs"}, file...), traced(`sync $F`))
	assert.Equal(t, file, traced(`echo '{}' >> $F; sync -d $F`), "a blob is synced once")

	// Its first writer may not have waited for the disk.
	m.Second().Sh(`cp $STORE/../work/b blobs/`)
	assert.Equal(t, append([]string{"sync blobs/b", "sync blobs"}, file...), traced(`cat $WORK/b.jsonl >> $F; sync $F`))

	assert.Equal(t, []string{"sync project/s/0.bash.log", "sync project/s", "sync project", "sync sessions"},
		traced(`sync sessions/s/artifacts/0.bash.log`))
}

func TestFsyncCoversTheWholeTextOfACutString(t *testing.T) {
	_, traced := withSyncsTraced(t)
	text := "project/s/truncated/1." + hexSum(strings.Repeat("x", 500_001))[:12] + ".txt"
	assert.Equal(t, []string{"rename to " + text}, traced(`jq -nc '{text: ("x" * 500001)}' >> $F`))
	assert.Equal(t, []string{
		"sync " + text, "sync project/s/truncated", "sync project/s", "sync project",
		"sync project/s.jsonl", "sync project", "sync sessions",
	}, traced(`sync $F`))
}

func TestReplacementIsSyncedBeforeItsRename(t *testing.T) {
	harness.AlsoPortable(t)
	_, traced := withSyncsTraced(t)
	traced(`cat $WORK/a.jsonl >> $F`)
	for _, script := range []string{
		`cp $WORK/a.jsonl $F.new; mv $F.new $F`,
		`printf '\t' | dd of=$F bs=1 seek=$(($(stat -c %s $F) - 1)) conv=notrunc status=none`,
	} {
		assert.Equal(t, []string{"sync blobs/a", "sync blobs", "sync project/tmp", "rename to project/s.jsonl", "sync project"}, traced(script), script)
	}
}

func TestForkAndMoveAreSyncedBeforeTheirRenames(t *testing.T) {
	_, traced := withSyncsTraced(t)
	traced(`cat $WORK/a.jsonl >> $F; seq 20000 > sessions/s/spill/bash`)
	assert.Equal(t, []string{
		"sync blobs/a", "sync blobs", "sync project/tmp", "sync project/tmp/0.bash.log", "sync project/tmp",
		"rename to project/child", "rename to project/child.jsonl", "sync project",
	}, traced(`echo fork child > sessions/s/ctl`))
	assert.Equal(t, []string{
		"sync sessions/--x--/tmp", "sync sessions/--x--",
		"sync .agentfs/tmp", "rename to .agentfs/move.json", "sync .agentfs",
		"rename to sessions/--x--/s", "rename to sessions/--x--/s.jsonl", "rename to sessions/--x--/s.jsonl",
		"sync sessions/--x--", "sync project", "sync sessions",
	}, traced(`echo move /x > sessions/s/ctl`))
}

func TestDamagedBlobIsRepairedByItsContent(t *testing.T) {
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	image := pictureBytes(1, 150_000)
	blob := m.StorePath("blobs", hexSum(string(image)))
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "image"), image, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "line"), []byte(pictureRecord(image)), 0o600))
	m.Sh(`cat $WORK/line >> $F; mkdir sessions/other`)
	oneWrongByte := string(image[:40_000]) + string([]byte{^image[40_000]}) + string(image[40_001:])
	for _, write := range []string{`cat $WORK/line >> sessions/other/session.jsonl`, `cp $WORK/image blobs/`} {
		for _, damaged := range []string{"", string(image[:4096]), string(make([]byte, len(image))), oneWrongByte} {
			require.NoError(t, os.WriteFile(blob, []byte(damaged), 0o600))
			m.Remount()
			require.True(t, contentOf(t, transcript) != pictureRecord(image))
			m.Sh(write)
			assertFileHolds(t, blob, image)
			assertFileHolds(t, transcript, []byte(pictureRecord(image)))
		}
	}
}
