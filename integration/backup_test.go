package integration

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// mountBackup mounts $WORK/b, which must pass fsck.
func mountBackup(t *testing.T, m *harness.FS) *harness.FS {
	t.Helper()
	b := harness.Mount(t, harness.Options{Store: filepath.Join(m.Work, "b"), Flags: []string{"--read-only"}})
	b.CLI("fsck")
	return b
}

func TestABackupFollowsTheStore(t *testing.T) {
	m, content := withConversation(t)
	m.Sh(`agentfs new s; agentfs new gone; mkdir -p files/d/empty files/was-dir; echo x | tee agent/Own.md sessions/{s,gone}/artifacts/0.bash.log files/was-{dir/x,file}
		tee -a sessions/{s,gone}/session.jsonl sessions/s/agent/a.jsonl files/d/{grows,edited,removed,packed}.jsonl < $WORK/in
		seq 50000 >> files/d/packed.jsonl; agentfs compact; ln files/d/grows.jsonl files/hard; ln -s d files/link; chmod 750 files/d`)
	everything := `for d in sessions files agent; do (cd $d; ` + listTree + `); done; stat -c '%a %h' files/hard; stat -c %a files/d`
	m.Sh(`agentfs backup $WORK/b`)
	b := mountBackup(t, m)
	assert.Equal(t, m.Sh(everything), b.Sh(everything))
	b.Stop()
	harness.Eventually(t, "nothing is copied", func() bool { return strings.HasPrefix(m.Sh(`agentfs backup $WORK/b`), "Copied 0 files and 0 blobs") })

	m.Sh(`echo {} >> files/d/grows.jsonl; sed -i s/apple/pear/ files/d/edited.jsonl; rm -r files/d/{removed.jsonl,empty} sessions/gone files/was-*
		echo y > files/was-dir; mkdir files/was-file; echo y > files/was-file/y; agentfs move s /else/where; agentfs backup $WORK/b`)
	b = mountBackup(t, m)
	assert.Equal(t, m.Sh(everything), b.Sh(everything))
	assert.Equal(t, []string{content}, versionsOf(t, b, "files/d/edited.jsonl"))
	assert.Equal(t, []string{content}, versionsOf(t, b, "files/d/removed.jsonl"))
	assert.Empty(t, versionsOf(t, b, "files/d/grows.jsonl"))
	b.CLI("undelete", "sessions/gone")
	assert.True(t, strings.HasSuffix(b.Sh(`cat sessions/gone/{session.jsonl,artifacts/0}`), content+"x\n"))
}

func TestBackupRefusesOtherDirectories(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir $WORK/full; touch $WORK/full/x; agentfs --store $WORK/other new; agentfs --store $WORK/other backup $WORK/others`)
	m.Sh(`agentfs backup $WORK/used; agentfs --store $WORK/used new`)
	m.Sh(`agentfs backup $WORK/imported; agentfs --store $WORK/imported import $WORK/full`)
	before := m.Sh(`find $WORK -ls`)
	for dir, cause := range map[string]string{
		"$WORK/used": "newer work", "$WORK/imported": "newer work",
		"$WORK/full": "something other", "$WORK/other": "something other", "$WORK/others": "another store", "$STORE/b": "store itself", "$MNT/files/b": "in a mount",
	} {
		assert.Contains(t, m.ShFails(`agentfs backup `+dir), cause)
	}
	assert.Equal(t, before, m.Sh(`find $WORK -ls`))
	m.Sh(`agentfs backup --force $WORK/used; agentfs backup $WORK/used`)
}

func TestBackupsBesideWritersAndKills(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s`)
	paths := []string{"sessions/s/session.jsonl", "files/a.jsonl"}
	var all strings.Builder
	for i := range 150 {
		all.WriteString(pictureRecord(pictureBytes(byte(i), 20_000)))
	}
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "all"), []byte(all.String()), 0o600))
	var writers sync.WaitGroup
	for _, path := range paths {
		writers.Go(func() {
			assert.Zero(t, m.Try(`python3 -c 'import os, time
for line in open(os.environ["WORK"] + "/all", "rb"): open("`+path+`", "ab").write(line); time.sleep(0.01)'`).Code)
		})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 6 {
		killed := m.Command(harness.Binary(t), "backup", filepath.Join(m.Work, "b"))
		require.NoError(t, killed.Start())
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
		_, _ = killed.Process.Kill(), killed.Wait()
		m.Sh(`agentfs backup $WORK/b`)
		b := mountBackup(t, m)
		for _, path := range paths {
			got, _ := os.ReadFile(b.Path(path)) // it may not exist yet
			assert.True(t, strings.HasPrefix(all.String(), string(got)), path)
		}
		b.Stop()
	}
	writers.Wait()
	m.Sh(`agentfs backup $WORK/b`)
	mountBackup(t, m).Sh(`for f in ` + strings.Join(paths, " ") + `; do cmp $f $STORE/../all; done`)
}

func TestTheRoundTripThroughRestic(t *testing.T) {
	m, content := withConversation(t)
	m.Env = []string{"RESTIC_PASSWORD=test", "RESTIC_REPOSITORY=" + filepath.Join(m.Work, "repository")}
	m.Sh(`mkdir -p ~/.claude/projects/shop sessions/s; tee sessions/s/session.jsonl < $WORK/in > ~/.claude/projects/shop/a.jsonl
		agentfs import claude; agentfs backup $WORK/b; restic init; cd $WORK/b; restic backup .`)
	m.Stop()
	m.Sh(`rm -r $STORE $WORK/b ~/.claude ~/.local; mkdir ~/.claude; restic restore latest --target $STORE; agentfs fsck`)
	m.Start()
	assert.Equal(t, content+content, m.Sh(`agentfs adopt claude > /dev/null; cat ~/.claude/projects/shop/a.jsonl sessions/s/session.jsonl`))
}

func TestBackupsBesideMovesAndRenames(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`agentfs new s; mkdir -p files/{a,z/d}; echo {} | tee files/z/d/p.jsonl sessions/s/artifacts/{0,1,2}.bash.log; agentfs backup $WORK/b
		while [ ! -e $WORK/stop ]; do
			for to in 0 1 2; do echo "move /srv/$to" > sessions/s/ctl; done; mv files/z/d files/a/; sleep 0.02; mv files/a/d files/z/
		done &
		trap 'touch $WORK/stop; wait' EXIT
		for run in $(seq 12); do
			agentfs backup $WORK/b
			test $(find $WORK/b/sessions -name '*.jsonl' | wc -l) = 1
			test $(find $WORK/b/sessions -name '*.log' | wc -l) = 3
			find $WORK/b/.agentfs/files -name p.jsonl | grep p.jsonl
		done`)
	mountBackup(t, m)
}
