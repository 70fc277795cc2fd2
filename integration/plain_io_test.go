package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// shopHeader is quoted for the shell.
const shopHeader = `'{"type":"session","version":3,"id":"s","timestamp":"2020-02-03T10:00:00Z","cwd":"/srv/shop"}'`

func TestReservedNumbers(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			name, err := os.ReadFile(m.Path("sessions/s/artifacts/.new/bash.log"))
			assert.NoError(t, err)
			assert.NoError(t, os.WriteFile(m.Path("sessions/s/artifacts", strings.TrimSpace(string(name))), name, 0o600))
		})
	}
	writers.Wait()
	assert.Equal(t, m.Sh(`seq -f %g.bash.log 0 19`), m.Sh(`cd sessions/s/artifacts; cat $(seq 0 19)`))
	assert.Equal(t, "20.shot.png\n0-Reviewer.md\n0-Reviewer.0-Scout.md\nwhole\n0-Note.md\n0-Reviewer.0-Scout.md 0-Reviewer.md\n", m.Sh(`cd sessions/s
		stat artifacts/.new/x.log > /dev/null; ls -A artifacts/.new; cat artifacts/.new/shot.png; cmp /dev/null artifacts/20.shot.png
		name=$(cat agent/.new/Reviewer.md); echo $name; cat agent/.new/0-Reviewer.+Scout.md
		echo whole > agent/tmp; mv agent/tmp agent/$name; cat ../../agent/$name
		cat ../../agent/.new/Note.md; echo $(LC_ALL=C ls -A agent)`))
	assert.Contains(t, m.ShFails(`echo x > sessions/s/artifacts/.new/bash.log`), "Read-only")
	assert.Equal(t, "21\n", m.Sh(`ls -A sessions/s/artifacts | wc -l`))
}

func TestANumberNamesOneArtifact(t *testing.T) {
	m, _ := withSession(t)
	assert.Equal(t, "0.shot.png 1.bash.log 2.shot.png\na\nb\nc\nlog\n", m.Sh(`cd sessions/s/artifacts
		echo a > +.shot.png; echo b > +.bash.log; echo c > +.shot.png; echo $(ls); cat 0 1; agentfs read artifact://2
		echo log > 2.tool.log; cat 2`))
}

func TestCopiesToNamesThatAreGoneAtOnce(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	assert.Equal(t, "0.bash.log 640\n1.bash.log 640\n2.bash.log 600\n3.bash.log 600\n4.bash.log 600\n5.bash.log 600\n1000000000\n0-Plan.md\n",
		m.Sh(`echo one > $WORK/f; chmod 640 $WORK/f; touch -d @1000000000 $WORK/f
		python3 - $WORK/f `+hexSum("one\n")+` <<-END
			import os, shutil, sys
			f, plus = sys.argv[1], "sessions/s/artifacts/+.bash.log"
			shutil.copy(f, plus); shutil.copy2(f, plus); open(plus, "x").close()
			shutil.copyfile(f, plus); assert not os.path.exists(plus)
			open(plus, "w").close(); assert not os.path.exists(plus); open(plus, "x").close()
			shutil.copy(f, "agent/+Plan.md")
			for name in sys.argv[2], sys.argv[2], "", "a.png": shutil.copy2(f, "blobs/" + name)
		END
		cd sessions/s/artifacts; stat -c '%n %a' *; stat -c %Y 1; ls ../../../agent`))
	assert.ElementsMatch(t, []string{hexSum("one\n"), hexSum("two\n"), hexSum("three\n")}, strings.Fields(m.Sh(`mkdir $WORK/d
		echo two > $WORK/d/shot.png; echo three > $WORK/d/`+hexSum("three\n")+`; touch -d @1000000000 $WORK/d/*
		rsync -a $WORK/d/ blobs/; rsync -a $WORK/d/ blobs/; rsync $WORK/f blobs/; ls -A blobs`)))
	assert.Contains(t, m.ShFails(`rsync $WORK/f blobs/`+hexSum("other")), "Invalid argument")
	assert.Contains(t, m.ShFails(`chmod 600 blobs/`+hexSum("one\n")), "not permitted")
}

func TestCopyingAndMovingASessionIn(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	m.Sh(`(echo ` + shopHeader + `; cat $WORK/in.jsonl) > $F; cd sessions; mkdir s/artifacts/d
		echo a > s/artifacts/+.bash.log; echo b > s/artifacts/d/f; echo c > s/agent/+Plan.md; echo {} > s/meta.json
		cp -r s $WORK/saved; cp -r $WORK/saved x; cp -a $WORK/saved y; cp -r s z
		cp -r s ../files/w; mv ../files/w w; mv $WORK/saved v
		for copy in v w x y z; do diff -r s $copy; done`)
	assert.Equal(t, "6\n", m.Sh(`ls $STORE/sessions/--srv-shop--/*.jsonl | wc -l; ls -A $STORE/sessions/default`))
}

func TestAHeaderTakesASessionToItsProject(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	assert.Equal(t, "append artifacts edit late rename unfinished\nnone\n2\na\n", m.Sh(`cd sessions; H=`+shopHeader+`
		mkdir append artifacts edit late none rename unfinished
		exec 3>> append/session.jsonl; echo $H >&3; echo {} >&3
		echo a > artifacts/artifacts/+.bash.log; echo $H > artifacts/session.jsonl
		echo {} > edit/session.jsonl; sed -i "1i $H" edit/session.jsonl
		echo '{"type":"title","title":"t"}' > late/session.jsonl; echo $H >> late/session.jsonl
		echo '{"type":"session","cwd":"relative"}' > none/session.jsonl
		echo $H > $WORK/h; rsync $WORK/h rename/session.jsonl
		printf %s $H > unfinished/session.jsonl
		ids() { echo $(ls $STORE/sessions/$1 | sed -n 's/.*_\(.*\).jsonl/\1/p' | sort); }
		ids --srv-shop--; ids default; wc -l < append/session.jsonl; cat artifacts/artifacts/0`))
}

func TestCopyingAWholeMount(t *testing.T) {
	m, _ := withSession(t)
	m.Sh(`(echo ` + shopHeader + `; cat $WORK/in.jsonl) > $F; mkdir sessions/young
		echo ` + strings.Replace(shopHeader, "2020", "2021", 1) + ` > sessions/young/session.jsonl
		for s in s young; do echo '["'$s'"]' > sessions/$s/agent/Plan.md; seq 20000 > sessions/$s/spill/bash; done
		echo '{"a":1}' > agent/Mine.md; echo note > agent/note.txt; echo loose > blobs/x
		mkdir files/d; cp $WORK/in.jsonl files/d; ln files/d/in.jsonl files/hard; ln -s d files/link`)
	for _, command := range []string{
		`rsync -aHR blobs files sessions agent/.shared "$NEW"`,
		`tar -cf - blobs files sessions agent/.shared | tar -xf - -C "$NEW"`,
	} {
		copied := harness.Mount(t, harness.Options{})
		assert.Equal(t, "Mine.md\nnote.txt\n", m.Sh(`NEW=`+copied.Dir+`; `+command+`
			for top in agent blobs files sessions; do diff -r $top $NEW/$top; done; ls `+copied.StorePath("agent")))
		assert.NotContains(t, copied.Log(), "refused")
	}
}

func TestFindersFilesAreTakenAndNeverShow(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`cd $WORK; mkdir -p top/{blobs,agent} top/sessions/a/{artifacts/d,agent,spill}; echo {} > top/sessions/a/session.jsonl
		echo kept > top/sessions/a/agent/_index.md
		for d in $(find top -type d); do for name in .DS_Store ._x.md ._y.jsonl; do echo $d > $d/$name; done; done
		cp -r top/sessions/a $MNT/sessions/b; rsync -a top/ $MNT/; cp -r top/. $MNT/; tar -cf - -C top . | tar -xf - -C $MNT
		cd top; find . -type f | while read f; do cmp $f $MNT/$f; done`)
	assert.Equal(t, "agent/_index.md sessions/a/agent/_index.md sessions/a/session.jsonl sessions/b/agent/_index.md sessions/b/session.jsonl\n",
		m.Sh(`echo $(find agent blobs sessions -type f | LC_ALL=C sort)`))
	assert.Contains(t, m.CLI("fsck"), "no findings")
	assert.Empty(t, m.Sh(`rm -r sessions/a sessions/b; rm sessions/.DS_Store; ls -A sessions; find $STORE/.agentfs/temp -mindepth 1`))
}

func TestAnImageIsNeverCut(t *testing.T) {
	m, transcript := withSession(t)
	data := base64.StdEncoding.EncodeToString(pictureBytes(1, 450_000))
	png := base64.StdEncoding.EncodeToString(append([]byte("\x89PNG\r\n\x1a\n"), pictureBytes(2, 450_000)...))
	var lines string
	for _, place := range []string{
		`{"message":{"files":[{"image":{"type":"image","mimeType":"image/png","data":"` + data + `"}}]}}`,
		`{"message":{"files":[{"image":"` + data + `"}]}}`,
		`{"source":{"data":"` + data + `","media_type":"image/heic"}}`,
		`{"image_url":{"url":"data:image/png;base64,` + data + `"}}`,
		`{"anywhere":["` + strings.ReplaceAll(png, "/", `\/`) + `"]}`,
	} {
		lines += place + "\n"
	}
	require.NoError(t, os.WriteFile(transcript, []byte(lines), 0o600))
	assert.True(t, lines == contentOf(t, m.Path("sessions/s/stored.jsonl")), "the images are inline and whole")
	require.NoError(t, os.WriteFile(transcript, []byte(`{"image":"`+strings.Repeat("a text ", 80_000)+`"}`+"\n"), 0o600))
	assert.Contains(t, m.Sh(`tail -c 60 $F`), "truncated large content")
}

func TestAHeaderAfterATornTitle(t *testing.T) {
	m, _ := withSession(t)
	assert.Equal(t, "/srv/shop\n{\"type\":\"title\",\"ti\n/srv/new\n", m.Sh(`printf '%s\n' '{"type":"title","ti' `+shopHeader+` > $F
		agentfs ls --json | jq -r '.[0].cwd'; agentfs move s /srv/new; head -n 1 $F; tail -n +2 $F | jq -r .cwd`))
}

func TestHeaderTimes(t *testing.T) {
	m, _ := withSession(t)
	const script = `echo '{"type":"session","id":"s","timestamp":"%s"}' > $F; agentfs ls --json | jq -r '.[0].time'`
	assert.Equal(t, "2020-02-03T09:00:00Z\n", m.Sh(fmt.Sprintf(script, "2020-02-03T10:00:00+0100")))
	assert.Contains(t, m.Try(fmt.Sprintf(script, "last Tuesday")).Stderr, "last Tuesday")
}

func TestMovingBackMergesWhatALateWriterLeft(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	assert.Equal(t, "0.bash.log:own\n1.read.log:own\n2.bash.log:late\nconflict-1-0.bash.log:late\nconflict-1-1.bash.log:late\nd/a:own\nd/b:late\n",
		m.Sh(`agentfs new --cwd /a s > /dev/null; cd sessions/s/artifacts; mkdir d; for f in 0.bash.log 1.read.log d/a; do echo own > $f; done
		old=$(echo $STORE/sessions/--a--/*_s); agentfs move s /b
		mkdir -p $old/d; for f in {0,1,2}.bash.log d/b; do echo late > $old/$f; done
		agentfs move s /a; grep -r . | LC_ALL=C sort; ls -A $STORE/sessions/--b--`))
}

func TestALongWorkingDirectory(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	long := "/srv" + strings.Repeat("/日本語", 40)
	m.CLI("new", "--cwd", long+"/a", "a")
	m.CLI("new", "--cwd", long+"/a", "b")
	m.CLI("fork", "a", "c")
	m.CLI("move", "c", long+"/c")
	assert.Equal(t, "2\n"+long+"/c\n", m.Sh(`ls $STORE/sessions | iconv -f UTF-8 | wc -l; jq -r .cwd sessions/c/session.jsonl`))
}

func TestALinkedProjectIsNamed(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.CLI("new", "--cwd", "/a", "s")
	m.Sh(`mv $STORE/sessions/--a-- $WORK/a; ln -s $WORK/a $STORE/sessions/--a--`)
	for _, command := range []string{"ls", "fsck", "status"} {
		result := m.TryCLI(command)
		assert.Contains(t, result.Stdout+result.Stderr, filepath.Join("sessions", "--a--"), command)
		assert.Contains(t, result.Stdout+result.Stderr, "symbolic link", command)
	}
}

func TestAForkHasTheFilesBesideTheTranscript(t *testing.T) {
	m, _ := withSession(t)
	assert.Equal(t, "one\nagent artifacts meta.json session.jsonl spill\n", m.Sh(`cd sessions; echo one > s/meta.json; echo x > s/.session.jsonl.swp
		agentfs fork s t > /dev/null; echo two > s/meta.json; cat t/meta.json; echo $(ls -A t)`))
}

func TestReadNamesTheSessionOnATerminal(t *testing.T) {
	m, _ := withSession(t)
	m.Sh(`mkdir sessions/young; echo x > sessions/young/artifacts/+.bash.log; echo y > sessions/s/agent/Plan.md`)
	const onTerminal = `python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' agentfs read `
	assert.Contains(t, m.Sh(onTerminal+`artifact://0`), "In session young;")
	assert.Contains(t, m.Sh(onTerminal+`agent://Plan`), "In session s;")
	assert.Equal(t, "x\r\n", m.Sh(onTerminal+`--session young artifact://0`))
	assert.Equal(t, "x\n", m.Sh(`agentfs read artifact://0 2>&1`))
}

func TestLsAlignsWideCharacters(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	for id, title := range map[string]string{"a": "plain", "b": "修复登录", "c": "e\u0301", "d": strings.Repeat("日", 40)} {
		m.Sh(`mkdir sessions/` + id + `; printf '%s\n' '{"type":"title","title":"` + title + `"}' ` + shopHeader + ` > sessions/` + id + `/session.jsonl`)
	}
	listed := m.CLI("ls")
	for shown, columns := range map[string]int{"plain": 5, "修复登录": 8, "e\u0301": 1, strings.Repeat("日", 29) + "…": 59} {
		assert.Contains(t, listed, "  "+shown+strings.Repeat(" ", 61-columns)+"/srv/shop")
	}
}
