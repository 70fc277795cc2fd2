package integration

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// Each script runs on a plain file and on session.jsonl, which must end up equal.
func TestWritingTools(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	for name, script := range map[string]string{
		"append":        `cat $WORK/in.jsonl >> $F`,
		"overwrite":     `head -n 4 $WORK/in.jsonl > $F`,
		"group":         `{ echo '{"a":1}'; /bin/cat $WORK/in.jsonl; printf '{"b":'; /bin/echo '2}'; } > $F`,
		"cp":            `cp $WORK/in.jsonl $F`,
		"tee":           `tee -a $F < $WORK/in.jsonl > /dev/null`,
		"dd":            `dd if=$WORK/in.jsonl of=$F bs=4099 conv=fsync status=none`,
		"dd in place":   `printf mango | dd of=$F bs=1 seek=15 conv=notrunc status=none`,
		"dd at the end": `dd if=$WORK/in.jsonl of=$F bs=64k seek=$(stat -c %s $F) oflag=seek_bytes conv=notrunc status=none`,
		"truncate":      `truncate -s $(head -n 4 $F | wc -c) $F`,
		"truncate path": `python3 -c 'import os,sys; os.truncate(sys.argv[1], int(sys.argv[2]))' $F $(head -n 2 $F | wc -c)`,
		"truncate more": `truncate -s +100 $F`,
		"touch":         `touch $F`,
		"sed":           `sed -i s/apple/pear/ $F`,
		"sed backup":    `sed -i.bak 1d $F; cmp $F.bak $WORK/in.jsonl; rm $F.bak`,
		"rsync":         `echo '{}' > $F; rsync -a $WORK/in.jsonl $F; test $(stat -c %y $F | tr -d ' ') = $(stat -c %y $WORK/in.jsonl | tr -d ' ')`,
		"rsync inplace": `sed -i s/apple/grape/ $F; rsync -I --inplace --no-whole-file $WORK/in.jsonl $F`,
		"tar":           `tail -n 3 $WORK/in.jsonl > $WORK/session.jsonl; tar -C $WORK -c session.jsonl | tar -C ${F%/*} -x`,
		"vim":           `vim -u NONE -i NONE -N -es -c 'set writebackup backupskip= backupcopy=no updatecount=200' -c 1s/apple/plum/ -c wq $F`,
		"vim copying":   `vim -u NONE -i NONE -N -es -c 'set writebackup backupskip= backupcopy=yes' -c 3d -c wq $F`,
		"mv away":       `mv $F $F.old; test ! -e $F; cmp $F.old $WORK/in.jsonl; mv $F.old $F`,
		"rm and filter": `(rm $F; test ! -e $F; grep -v apple > $F) < $F`,
		"python r+": `python3 -c '
import sys
with open(sys.argv[1], "r+") as f:
    text = f.read().replace("apple", "fig")
    f.seek(0); f.write(text); f.truncate()
    f.seek(0, 2); f.write("{}\n")' $F`,
		"python seeks the end": `python3 -c '
import sys
with open(sys.argv[1], "r+b", buffering=0) as f:
    f.seek(0, 2); f.write(b"{\"a\":"); f.seek(0, 2); f.write(b"1}\n")' $F`,
		"python patches its start": `python3 -c '
import sys
with open(sys.argv[1], "wb", buffering=0) as f:
    f.write(b"{\"a\":"); f.seek(0); f.write(b"{\"b\":"); f.write(b"1}\n")' $F`,
		"python writes on after a rename": `python3 -c '
import os, sys
with open(sys.argv[1] + ".tmp", "wb", buffering=0) as f:
    f.write(open(sys.argv[1], "rb").read()); os.rename(f.name, sys.argv[1]); f.write(b"{}\n")' $F`,
	} {
		left := m.Sh(`mkdir -p $WORK/plain
			for F in $WORK/plain/session.jsonl $F; do cat $WORK/in.jsonl > $F; ` + script + `
			done
			cmp $WORK/plain/session.jsonl $F
			test $(stat -c %s $F) = $(wc -c < $WORK/plain/session.jsonl)
			test $(stat -c %s sessions/s/stored.jsonl) -lt 2000
			ls -A sessions/s`)
		assert.Equal(t, "agent\nartifacts\nsession.jsonl\nspill\n", left, name)
	}
}

func TestReadingTools(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	m.Sh(`cp $WORK/in.jsonl $F`)
	for _, script := range []string{
		`cat $F`, `less $F`, `grep -b apple $F`, `rg -b --no-mmap apple $F`, `rg -b --mmap 'data.:.[A-Z]' $F`, `jq -c . $F`,
		`tail -n 2 $F`, `tail -c 100001 $F`, `wc -c < $F`, `tac $F`, `cp $F $WORK/copy; cat $WORK/copy`,
		`cp --sparse=always $F $WORK/copy; cat $WORK/copy`, `tar -c $F 2> /dev/null | tar -xO`,
		`python3 -c 'import mmap,sys; f = open(sys.argv[1]); sys.stdout.buffer.write(mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ)[:])' $F`,
		`python3 -c 'import mmap,sys; f = open(sys.argv[1]); sys.stdout.buffer.write(mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_COPY)[:])' $F`,
		`python3 -c '
import os, sys
f = os.open(sys.argv[1], os.O_RDONLY)
while os.sendfile(1, f, None, 1 << 20): pass' $F`,
	} {
		want := m.Sh(`F=$WORK/in.jsonl; ` + script)
		require.NotEmpty(t, want, script)
		assert.True(t, want == m.Sh(script), script)
	}
}

// tailLines runs tail -f, and returns a function that waits for its next line.
func tailLines(t *testing.T, m *harness.FS, path string) func() string {
	tail := m.Command("timeout", "300", "tail", "-n", "+1", "-s", "0.05", "-f", path)
	out, err := tail.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, tail.Start())
	t.Cleanup(func() {
		_ = tail.Process.Signal(syscall.SIGTERM)
		_ = tail.Wait()
	})
	lines := bufio.NewReader(out)
	return func() string {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		return line
	}
}

func TestTailFollowsASession(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	next := tailLines(t, m, transcript)
	f := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	for i := range 3 {
		record := pictureRecord(pictureBytes(byte(i), 50_000))
		writeText(t, f, record)
		require.True(t, next() == record)
	}
}

func TestTailFollowsASpill(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	f := openPath(t, m.Path("sessions/s/spill/bash"), os.O_WRONLY|os.O_CREATE)
	long := strings.Repeat("x", 60_000) + "\n"
	writeText(t, f, long)
	next := tailLines(t, m, m.Path("sessions/s/artifacts/0.bash.log"))
	require.True(t, next() == long)
	writeText(t, f, "\x1b[1mmore\x1b[0m\r\n")
	assert.Equal(t, "more\n", next())
}

func TestSavedCopyComesBack(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	m.Sh(`cp $WORK/in.jsonl $F; cd sessions/s
		seq 20000 > spill/bash
		mkdir -p artifacts/a/b; echo deep > artifacts/a/b/c.txt
		echo '[1]' > agent/+Plan.md; echo '{}' > agent/0-Plan.json; cp session.jsonl agent/0-Plan.jsonl
		cd ..; cp -r s $WORK/saved`)
	assert.Equal(t, "./agent/0-Plan.json\n./agent/0-Plan.jsonl\n./agent/0-Plan.md\n./artifacts/0.bash.log\n./artifacts/a/b/c.txt\n./session.jsonl\n",
		m.Sh(`cd $WORK/saved; find . -type f | LC_ALL=C sort`))
	for _, restore := range []string{
		`rsync -a $WORK/saved/ b/`,
		`tar -C $WORK -c --transform s/saved/b/ saved | tar -x`,
		`mkdir b; cp -r $WORK/saved/. b`,
		`mkdir b; cp -a s/. b`,
	} {
		m.Sh(`cd sessions; ` + restore + `; diff -r $WORK/saved b; rm -r b; test ! -e b`)
	}
	m.Sh(`rm -r sessions/s`)
	assert.Empty(t, m.Sh(`ls sessions; find $STORE/sessions -mindepth 2`))
	assert.Equal(t, "3\n", m.Sh(`ls blobs | wc -l`))
}
