package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/integration/harness"
)

// privateText is in every file outside the store. Its odd length would give away
// a stat.
var privateText = `{"private":"` + strings.Repeat("x", 4306) + `"}` + "\n"

// withOutside makes a store, and beside it the directory $OUT, which has the
// names that a store has. The test fails if anything there is opened or changed,
// or if the store gets another neighbour.
func withOutside(t *testing.T) *harness.FS {
	m := harness.New(t, harness.Options{})
	m.Store = filepath.Join(m.Work, "store")
	out := filepath.Join(m.Work, "out")
	m.Env = []string{"OUT=" + out, "HASH=" + hexSum(privateText)}
	require.NoError(t, os.Mkdir(out, 0o700))
	for _, name := range []string{"file", "0.bash.log", "Out.md", "Sub.jsonl", "far.jsonl", hexSum(privateText)} {
		require.NoError(t, os.WriteFile(filepath.Join(out, name), []byte(privateText), 0o600))
	}
	m.Sh(`mkdir -p store/{blobs,sessions/p,.agentfs}`)

	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	_, err = unix.InotifyAddWatch(events, out, unix.IN_ALL_EVENTS)
	require.NoError(t, err)
	_, err = unix.InotifyAddWatch(events, m.Work, unix.IN_CREATE|unix.IN_MOVE|unix.IN_DELETE)
	require.NoError(t, err)
	t.Cleanup(func() {
		defer unix.Close(events)
		seen := make([]byte, 512)
		n, err := unix.Read(events, seen)
		assert.ErrorIs(t, err, unix.EAGAIN, "inotify events outside the store: %q", seen[:max(n, 0)])
	})
	return m
}

// assertNothingPrivate runs each line of a script, whether or not it is refused.
func assertNothingPrivate(t *testing.T, m *harness.FS, script string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		r := m.Try(line)
		assert.NotEqual(t, 127, r.Code, "%s%s", line, r.Stderr)
		assert.NotContains(t, r.Stdout, "private", line)
		assert.NotRegexp(t, fmt.Sprintf(`\b%d\b`, len(privateText)), r.Stdout, line)
	}
}

func TestNamesStayInTheStore(t *testing.T) {
	m := withOutside(t)
	m.Start()
	m.Sh(`mkdir sessions/s; echo '{"../../../../out/file":1}' > sessions/s/agent/Keys.md`)
	for _, id := range []string{"..", "../x", "../../../out/x", "x/../../../../out/x", m.Work + "/out/x", "x\x00"} {
		assert.ErrorIs(t, os.WriteFile(m.Path("sessions/s/ctl"), []byte("fork "+id), 0o600), syscall.EINVAL, id)
	}
	for _, command := range []string{`new ../../../out/x`, `fork s ../../../out/x`, `move s ../../out/../..//`, `show ../../out/far`} {
		assert.NotContains(t, m.Try(`agentfs `+command).Stdout, "private")
	}
	for _, url := range []string{
		"agent://../../../../out/Out", "agent://..%2F..%2F..%2F..%2Fout%2FOut", "agent://..%2F..%2Fout%2FOut",
		"artifact://../../../../out/0", "agent://" + strings.ReplaceAll(m.Work, "/", "%2F") + "%2Fout%2FOut",
	} {
		r := m.TryCLI("read", "--session", "s", url)
		assert.NotZero(t, r.Code, url)
		assert.NotEmpty(t, r.Stderr, url)
		assert.Empty(t, r.Stdout, url)
	}
	assert.Equal(t, "1\n", m.Sh(`cat sessions/s/agent/Keys/..*`))

	assert.Equal(t, "0.out_x.log\n1.2F_out.log\n2.tool.log\n", m.Sh(`cd sessions/s
		seq 20000 > 'spill/..\..\out\x'; seq 20000 > 'spill/..%2F..\out@..'; echo > 'artifacts/+....log'; ls -A artifacts`))

	for cwd, project := range map[string]string{`/../../..`: "----", `/..\..\out`: "--..-..-out--", `~/..x/../..y`: "-..y"} {
		require.NoError(t, os.WriteFile(m.Path("sessions/s/ctl"), []byte("move "+cwd), 0o600))
		assert.Equal(t, "./"+project+"\n", m.Sh(`cd $STORE/sessions; dirname ./*/*_s.jsonl`))
	}

	// A header's id and cwd name no file.
	m.Sh(`echo '{"type":"session","id":"../../../out/x","cwd":"../../out","title":"../../out"}' > sessions/s/session.jsonl
		echo fork child > sessions/s/ctl; echo move /srv > sessions/child/ctl; cat history/*/* > /dev/null`)
}

func TestReferencesStayInTheStore(t *testing.T) {
	m := withOutside(t)
	m.Sh(`ln -s $OUT/$HASH store/blobs/$HASH`)
	m.Start()
	var lines string
	for _, name := range []string{"../../out/file", m.Work + "/out/file", strings.Repeat("./", 25) + "../../out/file", hexSum(privateText)} {
		lines += fmt.Sprintf(`{"image_url":"blob:sha256:%s","content":[{"type":"image","data":"blob:sha256:%[1]s"}]}`+"\n", name)
	}
	transcript := m.Path("sessions/s/session.jsonl")
	m.Sh(`mkdir sessions/s`)
	require.NoError(t, os.WriteFile(transcript, []byte(lines), 0o600))
	m.Sh(`sync sessions/s/session.jsonl; echo fork child > sessions/s/ctl`)
	assert.Equal(t, lines, contentOf(t, transcript))
	assert.Empty(t, m.Sh(`ls blobs`))
	assertNothingPrivate(t, m, `cat blobs/$HASH
		stat -c %s blobs/$HASH
		agentfs fsck`)

	// The content takes the link's place, and does not go through it.
	line := pictureRecord([]byte(privateText))
	require.NoError(t, os.WriteFile(transcript, []byte(line), 0o600))
	assert.Equal(t, line, contentOf(t, transcript))
	m.Sh(`test -f $STORE/blobs/$HASH; test ! -L $STORE/blobs/$HASH`)
}

func TestLinksInTheStoreLeadNowhere(t *testing.T) {
	const everyUse = `
		find . -type f -printf '%s\n' -exec cat {} +
		cd sessions/s; for f in session.jsonl stored.jsonl file artifacts/{0,0.bash.log,file,sub/file} agent/{Out.md,Out/private,Sub.jsonl}; do stat -c %s $f || true; cat $f || true; done
		for f in agent/{Out.md,Out/private,Sub.jsonl} sessions/far/session.jsonl; do stat -c %s $f || true; cat $f || true; done
		agentfs read --session s artifact://0 || agentfs read --session s agent://Out || agentfs ls --json
		for f in agent/Out.md sessions/s/{file,artifacts/{0.bash.log,+.bash.log,sub/file},agent/{Out.md,Sub.jsonl,+New.md}}; do chmod 644 $f || true; echo '{}' >> $f || true; done
		printf '%60000s' > sessions/s/spill/bash
		jq -nc '{text: ("x" * 500001)}' >> sessions/s/session.jsonl
		printf '{"n":' >> sessions/s/session.jsonl
		sed -i 1d sessions/s/session.jsonl
		mkdir sessions/new
		echo fork child > sessions/s/ctl; find sessions/child -type f -exec cat {} +
		echo move /srv > sessions/s/ctl
		agentfs du --json; agentfs gc --apply --force --min-age 0
		agentfs fsck --repair
		rm -rf sessions/* agent/*`
	for name, plant := range map[string]string{
		"files":              `mkdir p/s; ln -s $OUT/{file,0.bash.log,Out.md,Sub.jsonl} p/s/; ln -s $OUT p/s/sub; ln -s $OUT p/s/truncated; ln -s $OUT/far.jsonl p/`,
		"artifact directory": `ln -s ../../../out p/s`,
		"projects":           `ln -s $OUT default; ln -s ../../out ./--srv--`,
		"outputs and state":  `ln -s $OUT ../agent; ln -s $OUT ../.agentfs/temp; ln -s $OUT ../.agentfs/tails`,
	} {
		t.Run(name, func(t *testing.T) {
			m := withOutside(t)
			m.Sh(`cd store/sessions; echo '{}' > p/s.jsonl; ` + plant)
			m.Start()
			require.Equal(t, "s\n", m.Sh(`ls sessions`))
			assertNothingPrivate(t, m, everyUse)
		})
	}
}

func TestDirectoryBecomesALinkUnderTheMount(t *testing.T) {
	m := withOutside(t)
	m.Sh(`cd store/sessions/p; mkdir far; echo '{}' | tee far.jsonl far/Sub.jsonl > far/Out.md`)
	m.Start()
	for _, swapped := range []string{"p/far", "p"} {
		assertNothingPrivate(t, m, `cd sessions/far; exec 3< agent/Sub.jsonl 4< session.jsonl; cd $STORE/sessions; `+
			`mv `+swapped+` ../away; ln -s $OUT `+swapped+`; set +e; cd $MNT/sessions/far; `+
			`stat -L -c %s /dev/fd/{3,4} session.jsonl stored.jsonl agent/*; cat - session.jsonl <&3; echo '{}' >> session.jsonl; `+
			`cd $STORE/sessions; rm `+swapped+`; mv ../away `+swapped)
		harness.Eventually(t, "the session is back", func() bool { return m.Try(`cat sessions/far/agent/Sub.jsonl`).Stdout == "{}\n" })
	}
}

func TestStateDirectoryMayNotBeALink(t *testing.T) {
	m := withOutside(t)
	assert.Contains(t, m.ShFails(`rmdir store/.agentfs; ln -s $OUT store/.agentfs; agentfs mount $MNT`), ".agentfs is not a directory")
}

func TestStoreAndItsPartsMayBeLinks(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir store blobs sessions; mount -t tmpfs tmpfs blobs; ln -s $WORK/store $STORE; ln -s ../blobs $WORK/sessions store/`)
	m.Start()
	assert.Equal(t, "1\n4\n", m.Sh(withImages+`shot a; mkdir sessions/s; cd sessions/s
		cp $WORK/a.jsonl new; mv new session.jsonl; seq 20000 > spill/bash; sync session.jsonl
		echo fork child > ctl; echo move /srv > ctl
		tail -n 1 ../child/session.jsonl | cmp - $WORK/a.jsonl; seq 20000 | cmp - ../child/artifacts/0
		cd $WORK; cmp a blobs/$(name a); ls -A blobs | wc -l; ls -d sessions/*/* | wc -l`))
	assert.Contains(t, m.CLI("fsck"), "no findings")
}

func TestOtherUsersCannotEnter(t *testing.T) {
	require.Zero(t, os.Geteuid(), "only root can act as another user")
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; echo hello | tee $WORK/open sessions/s/session.jsonl > files/f
		chmod 755 $MNT/.. $WORK; chmod 666 $WORK/open sessions/s/session.jsonl files/f`)
	const nobody = `cd /; setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups `
	assert.Equal(t, "hello\n", m.Sh(nobody+`cat $WORK/open`))
	for _, command := range []string{`ls $MNT`, `cat $MNT/sessions/s/session.jsonl`, `cat $MNT/files/f`, `mkdir $MNT/sessions/x`, `ls $STORE`} {
		assert.Contains(t, m.ShFails(nobody+command), "Permission denied", command)
	}
}
