package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestIdleFilesAreReadFromThePageCache(t *testing.T) {
	if harness.Portable() {
		t.Skip("the portable settings keep no page between opens")
	}
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; cd sessions/s
		(echo ` + shopHeader + `; seq 20000 | sed 's/.*/{"type":"message","message":{"role":"user","content":"&"}}/') > session.jsonl
		seq 100000 | tee artifacts/0.bash.log ../../files/notes > ../../files/t.jsonl; ls ../../history ../../chat`)
	time.Sleep(becomesIdle)
	sent := func() (n int) {
		_, err := fmt.Sscanf(contentOf(t, fmt.Sprintf("/proc/%d/io", m.Pid())), "rchar: %d\nwchar: %d", new(int), &n)
		require.NoError(t, err)
		return n
	}
	for _, name := range []string{"sessions/s/session.jsonl", "sessions/s/artifacts/*", "files/notes", "files/t.jsonl", "history/*/*", "chat/*/*"} {
		harness.Eventually(t, name+" is read without the daemon", func() bool {
			before := sent()
			return len(m.Sh(`cat `+name)) > 100_000 && sent()-before < 10_000
		})
	}
}

func TestSharedMappingsOfOrdinaryFiles(t *testing.T) {
	harness.AlsoPortable(t) // which lacks shared mmap with direct I/O, as Linux before 6.6 does
	m := harness.Mount(t, harness.Options{})
	assert.Equal(t, "wal 400 ok\nb'shared'\n", m.Sh(`cd files; python3 - <<-END
		import mmap, os, sqlite3
		def connect(): return sqlite3.connect("state.db", timeout=60, isolation_level=None)
		db = connect(); mode = db.execute("pragma journal_mode=wal").fetchone()[0]; db.execute("create table t(x)"); db.close()
		child = os.fork(); db = connect(); db.execute("pragma synchronous=off")
		for n in range(200): db.execute("insert into t values (randomblob(3000))")
		if child == 0: os._exit(0)
		assert os.wait()[1] == 0
		print(mode, db.execute("select count(*) from t").fetchone()[0], db.execute("pragma integrity_check").fetchone()[0])
		with open("data", "wb+") as writer, open("data", "rb") as reader:
		    writer.truncate(6); seen = mmap.mmap(reader.fileno(), 6, access=mmap.ACCESS_READ)
		    mmap.mmap(writer.fileno(), 6)[:] = b"shared"; print(seen[:])
	END`))
	assert.Equal(t, "shared", m.Second().Sh(`cat files/data`))
}

func TestTailFollowsAnIdleFileThatGrows(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	paths := []string{"sessions/s/session.jsonl", "files/t.jsonl", "files/notes"}
	m.Sh(`mkdir sessions/s; echo 1 | tee ` + strings.Join(paths, " "))
	second := m.Second()
	time.Sleep(becomesIdle)
	for _, path := range paths {
		next := tailLines(t, m, m.Path(path))
		assert.Equal(t, "1", strings.TrimSpace(next()), path)
		for _, writer := range []*harness.FS{m, second} {
			writer.Sh(`echo 2 >> ` + path)
			assert.Equal(t, "2", strings.TrimSpace(next()), path)
		}
	}
}

func TestALockOnAnIdleSessionOutlastsAWrite(t *testing.T) {
	if harness.Portable() {
		t.Skip("the portable settings give each reader a node of its own")
	}
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; echo {} > sessions/s/session.jsonl`)
	time.Sleep(becomesIdle)
	assert.Equal(t, "9\n", m.Sh(`cd sessions/s
		flock session.jsonl sh -c 'echo {} >> session.jsonl; flock -n -E 9 session.jsonl true; echo $?'`))
}

func TestAReaderOfALockedSessionGetsWhatIsStored(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; echo {} > sessions/s/session.jsonl`)
	time.Sleep(becomesIdle)
	got := m.Sh(`cd sessions/s; python3 - <<-END
		import fcntl, os, sys
		reader, locked = (os.open("session.jsonl", os.O_RDONLY) for _ in range(2))
		fcntl.flock(locked, fcntl.LOCK_EX)
		if os.fork() == 0:
		    writer = os.open("session.jsonl", os.O_WRONLY | os.O_APPEND)
		    for n in range(500): os.write(writer, b'{"a":1,"partialJson":"%0200d"}\n' % n)
		    os._exit(0)
		while os.waitpid(-1, os.WNOHANG)[0] == 0: sys.stdout.buffer.write(os.read(reader, 1 << 20))
		while text := os.read(reader, 1 << 20): sys.stdout.buffer.write(text)
	END`)
	assert.Zero(t, strings.Count(got, "\x00"))
	assert.True(t, got == "{}\n"+strings.Repeat(`{"a":1}`+"\n", 500))
}

func TestAReturningBlobShowsInAnIdleTranscript(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	line := string(screenshotLine(1, 100_000))
	writePath(t, m.Path("files/t.jsonl"), line)
	m.Sh(`mv "$STORE"/.agentfs/files-blobs/* "$WORK"`)
	time.Sleep(becomesIdle)
	assert.Contains(t, contentOf(t, m.Path("files/t.jsonl")), "blob:sha256:")
	m.Sh(`mv "$WORK"/* "$STORE"/.agentfs/files-blobs`)
	assert.True(t, line == contentOf(t, m.Path("files/t.jsonl")))
}

// XNU passes ESTALE on to the program, where Linux looks the path up again.
func TestPortableSettingsNeedNoRetry(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	assert.Equal(t, "one\ntwo\n{}\n0\n", m.Sh(`mkdir sessions/s; cd sessions/s; echo {} > session.jsonl
		echo one > $WORK/one; echo two > $WORK/two
		python3 - $WORK/one $WORK/two <<-END
			import shutil, sys
			for name in "artifacts/+.bash.log", "../../blobs/x":
			    for source in sys.argv[1:]: shutil.copyfile(source, name)
		END
		cat artifacts/{0,1}.bash.log; cmp $WORK/two ../../blobs/`+hexSum("two\n")+`
		mv session.jsonl old; chmod 600 old; cat old; jq .counters.retries ../../.status`))
}
