//go:build machines

package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
	"agentfs/integration/harness"
)

// moosefs runs a master, a chunk server and two clients, with MooseFS's default
// caches. It is in a network namespace of its own, with loopback alone. A chunk
// server refuses a master on 127.0.0.1, so that gets a second address.
const moosefs = `
	ip link set lo up; ip address add 192.0.2.1/32 dev lo
	mkdir master chunks server a b
	printf 'MFSM NEW' > master/metadata.mfs
	echo '* / rw,alldirs,admin,maproot=0:0' > exports.cfg
	echo "$PWD/chunks" > hdd.cfg
	printf '%s\n' WORKING_USER=root WORKING_GROUP=root NICE_LEVEL=0 | tee server.cfg > master.cfg
	printf '%s\n' "DATA_PATH=$PWD/master" "EXPORTS_FILENAME=$PWD/exports.cfg" >> master.cfg
	printf '%s\n' "DATA_PATH=$PWD/server" "HDD_CONF_FILENAME=$PWD/hdd.cfg" MASTER_HOST=192.0.2.1 MASTER_RECONNECTION_DELAY=1 >> server.cfg
	mfsmaster -f -c master.cfg &
	mfschunkserver -f -c server.cfg &
	for client in a b; do mfsmount -f -H 192.0.2.1 -o mfsdelayedinit $client & done
	wait`

// twoMachines mounts one store through two clients of MooseFS. Each has a home
// directory of its own.
func twoMachines(t *testing.T) (a, b *harness.FS) {
	t.Helper()
	require.Zero(t, os.Geteuid(), "this test needs root, for a network namespace")
	cluster := harness.New(t, harness.Options{Env: []string{"MOOSEFS=" + moosefs}})
	r := cluster.Try(`unshare --net bash -euc "$MOOSEFS" > log 2>&1 &
		for try in $(seq 600); do
			if mountpoint -q a && mountpoint -q b && test "$(stat -f -c %b a)" -gt 0; then exit; fi
			sleep 0.1
		done
		cat log; exit 1`)
	require.Zero(t, r.Code, r.Stdout+r.Stderr)
	mount := func(client string) *harness.FS {
		m := harness.New(t, harness.Options{Store: filepath.Join(cluster.Work, client, "store")})
		m.Start()
		return m
	}
	return mount("a"), mount("b")
}

// shows waits for a script to print want, since a client caches names for a second.
func shows(t *testing.T, m *harness.FS, want, script string) {
	t.Helper()
	var got harness.Result
	defer func() { assert.Equal(t, want, got.Stdout, got.Stderr) }()
	harness.Eventually(t, "the other machine shows the result of "+script, func() bool { got = m.Try(script); return got.Stdout == want })
}

func TestMachinesAppendAndNumber(t *testing.T) {
	a, b := twoMachines(t)
	a.Sh(`mkdir sessions/s files/d`)
	shows(t, b, "s\nd\n", `ls sessions; ls files`)

	const records = numbered(100_000)
	wait, want := startAppenders(t, records, 4, 25, a, b)
	wait()
	const work = `for n in $(seq 40); do echo "{\"by\":\"%[1]s\",\"n\":$n}" >> files/d/log.jsonl; echo %[1]s$n > sessions/s/artifacts/+.%[1]s.log; done`
	t.Run("together", func(t *testing.T) {
		for name, m := range map[string]*harness.FS{"a": a, "b": b} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				assert.Equal(t, harness.Result{}, m.Try(fmt.Sprintf(work, name)))
			})
		}
	})
	for _, m := range []*harness.FS{a, b} {
		assert.Equal(t, want, records.count(t, contentOf(t, m.Path("sessions/s/session.jsonl"))))
		for _, name := range []string{"a", "b"} {
			shows(t, m, m.Sh(`seq 40`), `jq 'select(.by == "`+name+`").n' files/d/log.jsonl`)
		}
		shows(t, m, "80\n", `ls sessions/s/artifacts | cut -d. -f1 | sort -u | wc -l`)
	}
	a.CLI("fsck")
}

// The kernel keeps a directory's lock to its own machine, and the races that this
// would allow are too rare for the other tests to meet.
func TestMachinesShareDirectoryLocks(t *testing.T) {
	a, b := twoMachines(t)
	open := func(m *harness.FS) *store.Store {
		st, err := store.Open(m.Store, store.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = st.Close() })
		return st
	}
	here, there := open(a), open(b)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, lock := range map[string]struct{ held, wanted func() (func(), error) }{
		"gc against a writer": {
			func() (func(), error) { return here.LockExclusive(t.Context()) },
			func() (func(), error) { return there.LockShared(ended) },
		},
		"new sessions": {
			func() (func(), error) { return here.Sessions().Lock(t.Context(), ".") },
			func() (func(), error) { return there.Sessions().Lock(ended, ".") },
		},
	} {
		unlock, err := lock.held()
		require.NoError(t, err)
		_, err = lock.wanted()
		require.ErrorIs(t, err, syscall.EINTR, name)
		unlock()
		unlock, err = lock.wanted()
		require.NoError(t, err, name)
		unlock()
	}
}

func TestMachinesMerge(t *testing.T) {
	a, b := twoMachines(t)
	const dir = `~/.claude/projects/p`
	a.Sh(`mkdir -p ` + dir + `; echo '{"n":1}' > ` + dir + `/s.jsonl; agentfs adopt claude`)
	shows(t, b, "claude-projects\n", `ls files`)
	assert.Empty(t, readStatus(t, b, 0).Directories, "what one machine has adopted is its own")
	b.Sh(`mkdir -p ~/.claude/projects; agentfs adopt claude`)
	assert.Equal(t, "claude-projects\n{\"n\":1}\n", b.Sh(`ls files; cat `+dir+`/s.jsonl`))

	for name, m := range map[string]*harness.FS{"a": a, "b": b} {
		m.Kill()
		m.Sh(`cd ` + dir + `; echo '{"by":"` + name + `"}' >> s.jsonl; echo ` + name + ` > MEMORY.md`)
	}
	a.Start()
	b.Start()
	for _, m := range []*harness.FS{a, b} {
		shows(t, m, "{\"n\":1}\n{\"by\":\"a\"}\n{\"by\":\"b\"}\na\nb\n", `cd `+dir+`; cat s.jsonl; cat MEMORY* | sort`)
		home := strings.TrimSpace(m.Sh(`dirname "$HOME"`))
		assert.Equal(t, harness.Result{Code: 1}, m.Try(`grep -rlF `+home+` "$STORE"`), "no machine's paths are in the store")
	}
	b.CLI("fsck")
}

func TestMachinesShareTheTrash(t *testing.T) {
	a, b := twoMachines(t)
	a.Sh(`mkdir sessions/s files/d`)
	text := numbered(100_000).record(0, 0)
	names := []string{"sessions/s/session.jsonl", "files/d/a.jsonl"}
	for _, name := range names {
		require.NoError(t, os.WriteFile(a.Path(name), []byte(text), 0o600))
	}
	shows(t, b, "s\nd\n", `ls sessions; ls files`)
	a.Sh(`rm -r sessions/s files/d`)
	shows(t, b, "", `ls sessions; ls files`)
	b.CLI("gc", "--apply", "--min-age", "0", "--keep-trash", "1d")
	b.CLI("undelete", "sessions/s")
	b.CLI("undelete", "files/d")
	for _, m := range []*harness.FS{a, b} {
		shows(t, m, fmt.Sprintln(2*len(text)), `cat `+strings.Join(names, " ")+` | wc -c`)
		for _, name := range names {
			assert.True(t, text == contentOf(t, m.Path(name)), name)
		}
		m.CLI("fsck")
	}
}

func TestMachinesCollectGarbage(t *testing.T) {
	a, b := twoMachines(t)
	const records = numbered(100_000)
	a.Sh(`mkdir sessions/s sessions/gone`)
	removed := records.record(9, 0)
	for _, name := range []string{"sessions/gone/session.jsonl", "files/gone.jsonl"} {
		require.NoError(t, os.WriteFile(a.Path(name), []byte(removed), 0o600))
	}
	shows(t, b, "gone\ns\n", `ls sessions`)
	a.Sh(`rm -r sessions/gone files/gone.jsonl`)
	const countBlobs = `find "$STORE"/blobs "$STORE"/.agentfs/files-blobs -type f | wc -l`
	require.NotEqual(t, "0\n", b.Sh(countBlobs))
	shows(t, b, "0\n", `agentfs gc --apply --min-age 0 > /dev/null; `+countBlobs)

	// One machine collects again and again while the other stores images.
	collector := b.Command("sh", "-c", `until test -e stop; do agentfs gc --apply --min-age 0 || exit; done`)
	require.NoError(t, collector.Start())
	var want strings.Builder
	for n := 0; n < 60; n += 2 {
		want.WriteString(records.record(0, n))
		for _, name := range []string{"sessions/s/session.jsonl", fmt.Sprintf("files/%d.jsonl", n%4)} {
			f := openPath(t, a.Path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
			_, err := f.WriteString(records.record(0, n))
			require.NoError(t, err)
			require.NoError(t, f.Close())
		}
	}
	b.Sh(`touch "$WORK/stop"`)
	assert.NoError(t, collector.Wait())
	for _, m := range []*harness.FS{a, b} {
		assert.True(t, want.String() == contentOf(t, m.Path("sessions/s/session.jsonl")))
		assert.Equal(t, fmt.Sprintln(want.Len()), m.Sh(`cat files/[02].jsonl | wc -c`))
		m.CLI("fsck")
	}
}
