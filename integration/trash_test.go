package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withConversation mounts a store, and has a transcript with an image in $WORK/in.
func withConversation(t *testing.T) (m *harness.FS, content string) {
	m = harness.Mount(t, harness.Options{})
	content = `{"say":"apple"}` + "\n" + pictureRecord(pictureBytes(1, 40_000))
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "in"), []byte(content), 0o600))
	return m, content
}

// versionsOf returns what the trash has of a path, the oldest first.
func versionsOf(t *testing.T, m *harness.FS, path string) (contents []string) {
	t.Helper()
	batches, err := os.ReadDir(m.Path(".trash"))
	require.NoError(t, err)
	for _, b := range batches {
		data, err := os.ReadFile(m.Path(".trash", b.Name(), path))
		if !os.IsNotExist(err) {
			require.NoError(t, err)
			contents = append(contents, string(data))
		}
	}
	return contents
}

const listTree = `find . -type f -printf '%p %m %T@\n' -exec cksum {} \; -o -printf '%p %y %l\n' | sort`

func TestASessionComesBackAsItWas(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withConversation(t)
	m.Sh(`agentfs new demo --cwd /srv/shop; cd sessions/demo; cat $WORK/in >> session.jsonl; cp $WORK/in agent/0-Scout.jsonl
		echo '{"a":1}' | tee agent/0-Scout.{md,json} artifacts/data.json; mkdir artifacts/sub; seq 9 | tee artifacts/{sub/x,0.bash.log,earlier}
		rm artifacts/earlier`)
	stored := strings.TrimSpace(m.Sh(`ls $STORE/sessions/*/*_demo.jsonl`))
	m.Sh(`cp ` + stored + ` ` + stored + `.17.bak; cp sessions/demo/session.jsonl $WORK/whole`)
	before, onDisk := m.Sh(`cd sessions/demo; `+listTree), m.Sh(`cd $STORE/sessions; `+listTree)

	m.Sh(`rm -r sessions/demo`)
	assert.Empty(t, m.Sh(`ls sessions; find $STORE/sessions -type f`))
	assert.Regexp(t, `(?m)^\S+Z +removed +8 .* sessions/demo$`, m.CLI("undelete"))
	m.Sh(`cmp .trash/*/sessions/demo/session.jsonl $WORK/whole; cmp .trash/*/sessions/demo/agent/0-Scout.jsonl $WORK/in; agentfs fsck`)
	assert.NotContains(t, m.Sh(`ls -A`), ".trash")
	for _, change := range []string{`rm -r .trash/*`, `echo x | tee -a .trash/*/sessions/demo/session.jsonl`, `touch .trash/x`} {
		assert.Contains(t, m.ShFails(change), "Read-only", change)
	}

	assert.Contains(t, m.CLI("undelete", "sessions/demo"), "sessions/demo (8 files)")
	assert.Equal(t, before, m.Sh(`cd sessions/demo; `+listTree))
	assert.Equal(t, onDisk, m.Sh(`cd $STORE/sessions; `+listTree))
	m.Sh(`cd sessions/demo; agentfs undelete artifacts/earlier; seq 9 | cmp - artifacts/earlier`)
	assert.Equal(t, "The trash is empty.\n", m.CLI("undelete"))
}

func TestAnAdoptedDirectoryComesBackAsItWas(t *testing.T) {
	m, _ := withConversation(t)
	m.Sh(`mkdir -p $WORK/logs/p/{memory,empty}; cd $WORK/logs; cp ../in p/a.jsonl; echo note > p/memory/MEMORY.md; ln -s a.jsonl p/latest; chmod 750 p
		agentfs adopt $WORK/logs $MNT`)
	before := m.Sh(`cd $WORK/logs/; stat -c %a p; ` + listTree)
	m.Sh(`cd $WORK/logs/; echo 1 > p/x.lock; : > p/nothing.jsonl; rm -r p`)
	m.Stop()
	m.Sh(`cd $WORK; agentfs undelete logs/p`)
	m.Start()
	assert.Equal(t, strings.ReplaceAll(before, "./p/empty d \n", ""), strings.ReplaceAll(m.Sh(`cd $WORK/logs/; stat -c %a p; `+listTree), "./p/empty d \n", ""))
	assert.Contains(t, m.CLI("gc"), filepath.Join(m.Work, "logs.before-agentfs"))

	m.Sh(`mkdir files/scratch; echo x > files/scratch/plain; rm files/scratch/plain`)
	assert.Equal(t, "The trash is empty.\n", m.CLI("undelete"), "an ordinary file elsewhere")
}

func TestOldVersionsAreKept(t *testing.T) {
	harness.AlsoPortable(t)
	m, content := withConversation(t)
	m.Sh(`mkdir sessions/s files/d; cat $WORK/in - <<< '{"more":1}' > $WORK/longer`)
	overwrite := `printf '{"say":"APPLE"}' | dd of=$F conv=notrunc status=none`
	for _, path := range []string{"sessions/s/session.jsonl", "sessions/s/agent/a.jsonl", "sessions/s/agent/Out.md", "agent/Own.md", "files/d/a.jsonl"} {
		for change, kept := range map[string]bool{
			`: > $F`: true, `truncate -s 16 $F`: true, `echo {} > $F`: true, `sed -i s/apple/pear/ $F`: true, overwrite: true, `rm $F`: true,
			`echo {} >> $F`: false, `cp $WORK/longer $F`: false, `cat $WORK/longer > $F`: false, `cp $WORK/longer $F.new; mv $F.new $F`: false,
			`chmod 600 $F; touch $F`: false,
		} {
			m.Sh("F=" + path + "\nrm -f $F; cp $WORK/in $F; agentfs gc --apply --min-age 0\n" + change)
			if change == overwrite {
				assert.Equal(t, strings.Replace(content, "apple", "APPLE", 1), contentOf(t, m.Path(path)), path)
			}
			if kept {
				assert.Equal(t, []string{content}, versionsOf(t, m, path), "%s: %s", path, change)
			} else { // files/ learns of a close late
				harness.Eventually(t, path+" has no version after "+change, func() bool { return m.Sh(`ls .trash`) == "" })
			}
		}
	}
}

func TestTenVersionsAndTheChoiceAmongThem(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s`)
	line := func(n int) string { return fmt.Sprintf(`{"n":%d}`+"\n", n) }
	for _, path := range []string{"sessions/s/session.jsonl", "sessions/s/agent/Out.md", "files/a.jsonl"} {
		m.Sh(`for n in $(seq 13); do echo "{\"n\":$n}" > ` + path + `; done`)
		harness.Eventually(t, "ten are left", func() bool { return len(versionsOf(t, m, path)) == 10 })
		assert.Equal(t, line(3), versionsOf(t, m, path)[0])

		refused := m.TryCLI("undelete", path)
		assert.Equal(t, 1, refused.Code)
		assert.Contains(t, refused.Stderr, path+" exists")
		m.CLI("undelete", "--force", m.Path(path))
		assert.Equal(t, line(12), contentOf(t, m.Path(path)))
		assert.Equal(t, line(13), versionsOf(t, m, path)[9])

		fifth := m.Sh(`grep -l '"n":5' .trash/*/` + path + ` | cut -d/ -f2`)
		m.CLI("undelete", "--force", "--at", strings.TrimSpace(fifth), path)
		assert.Equal(t, line(5), contentOf(t, m.Path(path)))
		assert.Contains(t, m.TryCLI("undelete", "--force", "--at", "2020-01-01 10:00", path).Stderr, "nothing of "+path+" from 2020-01-01")
	}
	assert.Equal(t, 2, m.TryCLI("undelete", "--at", "noon", "files/a.jsonl").Code)
}

func TestOnlyGCEmptiesTheTrash(t *testing.T) {
	m, content := withConversation(t)
	m.Sh(`mkdir sessions/s files/d; cp $WORK/in sessions/s/session.jsonl; cp $WORK/in files/d/a.jsonl; rm -rf ./* 2>/dev/null || true`)
	var usage struct{ Trash struct{ Files int } }
	for _, command := range []string{"du", "status"} {
		require.NoError(t, json.Unmarshal([]byte(m.CLI(command, "--json")), &usage))
		assert.Equal(t, 2, usage.Trash.Files, command)
	}
	assert.Regexp(t, `(?s)from the trash, for good.*the conversation files/d/a.jsonl.*the conversation sessions/s,`, m.CLI("gc", "--min-age", "0"))
	assert.Contains(t, m.CLI("gc", "--apply"), "Spared 2 files")
	m.CLI("gc", "--apply", "--min-age", "0", "--keep-trash", "30d")

	// oh-my-pi's gc deletes what its sessions do not name.
	m.Sh(`rm $STORE/blobs/*; agentfs fsck`)
	for _, path := range []string{"sessions/s/session.jsonl", "files/d/a.jsonl"} {
		assert.Equal(t, []string{content}, versionsOf(t, m, path))
	}
	m.Sh(`agentfs undelete sessions/s; cmp sessions/s/session.jsonl $WORK/in; rm -r sessions/s`)

	m.Sh(`printf XYZ | dd of=$(ls $STORE/.agentfs/files-blobs/*) conv=notrunc status=none`)
	assert.Regexp(t, `trash/\S+/files/d/a.jsonl: missing-blob`, m.TryCLI("fsck").Stdout)
	m.CLI("gc", "--apply", "--min-age", "0")
	assert.Empty(t, m.Sh(`ls blobs; ls -A $STORE/.agentfs/trash`))
}

func TestALeakedSecretCanBeRemoved(t *testing.T) {
	m, _ := withConversation(t)
	m.Sh(`mkdir sessions/s; echo '{"type":"message","message":{"role":"user","content":"key hunter2hunter2"}}' >> $WORK/in
		for F in sessions/s/{session,agent/a}.jsonl sessions/s/agent/Out.md files/{sed,rm,in-place}.jsonl; do cp $WORK/in $F; done
		agentfs search hunter2 > /dev/null
		sed -i s/hunter2hunter2/gone/ sessions/s/{session.jsonl,agent/*} files/sed.jsonl; rm files/rm.jsonl
		python3 -c 'f = open("files/in-place.jsonl", "r+b"); f.seek(f.read().index(b"hunter2")); f.write(b"x" * 14)'`)
	search := `find $STORE $HOME -type f | while read -r f; do { cat "$f"; zstd -dcq "$f" || true; } 2>/dev/null | grep -al --label="$f" hunter2 || true; done`
	assert.NotEmpty(t, m.Sh(search))
	harness.Eventually(t, "the secret is gone", func() bool { return m.Sh(`agentfs gc --apply --min-age 0 > /dev/null; `+search) == "" })
}

func TestRemovalsOnSeveralThreadsAreOneBatch(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir files/d; for n in $(seq 20); do echo {} > files/d/$n.jsonl; done
		python3 -c 'import concurrent.futures as c, glob, os; list(c.ThreadPoolExecutor(4).map(os.remove, glob.glob("files/d/*")))'`)
	assert.Contains(t, m.CLI("undelete", "files/d"), "(20 files)")
}

func TestWhatIsOpenGoesToTheTrashToo(t *testing.T) {
	m, content := withConversation(t)
	m.Sh(`mkdir sessions/s`)
	for _, path := range []string{"sessions/s/session.jsonl", "sessions/s/agent/a.jsonl", "sessions/s/agent/Out.md", "files/a.jsonl"} {
		// Also a reader that is half way keeps its content.
		m.Sh("F=" + path + `; cp $WORK/in $F; { head -c 5; sed -i s/apple/a/ $F; cat; } < $F | cmp - $WORK/in
			cp $WORK/in $F; exec 3>> $F; rm $F`)
		versions := versionsOf(t, m, path)
		require.Len(t, versions, 3, path)
		assert.Equal(t, []string{content, content}, []string{versions[0], versions[2]}, path)
	}
}

func TestAStaleWriterDestroysNoLine(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	for _, path := range []string{"agent/Out.md", "files/a.jsonl"} {
		m.Sh("F=" + path + `; echo '{"a":"one"}' > $F; exec 3<> $F; echo '{"a":"two"}' >&3; echo '{"other":1}' >> $F; echo '{"mine":22}' >&3`)
		const before = `{"a":"two"}` + "\n" + `{"other":1}` + "\n"
		if harness.Portable() && path == "files/a.jsonl" { // in a transcript, a write at a size that the kernel was told is an append
			assert.Equal(t, before+`{"mine":22}`+"\n", contentOf(t, m.Path(path)), path)
		} else {
			assert.Contains(t, versionsOf(t, m, path), before, path)
		}
	}
}
