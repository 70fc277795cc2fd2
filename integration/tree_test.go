package integration

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestEverythingOutlastsARemount(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	const round = `cat $WORK/in.jsonl >> $F; seq 100000 > sessions/s/spill/bash; echo x > sessions/s/artifacts/+.read.log
		for name in +Plan 0-Plan.+Scout; do echo '{"findings":[{"title":"leak"}]}' > sessions/s/agent/$name.md; done
		echo mine > agent/+Note.md
		tail -n 1 sessions/s/spill/bash`
	const survey = `find agent blobs sessions -printf '%p %i %s\n' | sort; find agent blobs sessions -type f | sort | xargs cat | sha256sum`
	assert.Equal(t, "[Showing last 51200 of 588895 bytes. Full output: artifact://0]\n", m.Sh(round))
	before := m.Sh(survey)
	m.Remount()
	assert.Equal(t, before, m.Sh(survey))
	assertAbsent(t, m.Path("sessions/s/spill/bash"))
	assert.Contains(t, m.Sh(round), "artifact://2]")
	assert.Equal(t, "0-Note.md 1-Note.md 0.bash.log 1.read.log 2.bash.log 3.read.log 0-Plan.0-Scout.md 0-Plan.1-Scout.md 0-Plan.md 1-Plan.md\n",
		m.Sh(`export LC_ALL=C; echo $(ls $STORE/agent) $(ls sessions/s/artifacts) $(ls sessions/s/agent)`))
	assert.Empty(t, m.Sh(`find $STORE -mindepth 1 -perm /077`))
}

func TestParallelWritesToOnePlusName(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	for plus, numbered := range map[string]string{"artifacts/+.bash.log": "artifacts/%d.bash.log", "agent/+Scout.md": "agent/%d-Scout.md"} {
		var writers sync.WaitGroup
		var want, got []string
		for i := range 100 {
			want = append(want, fmt.Sprint(i))
			writers.Go(func() { assert.NoError(t, os.WriteFile(m.Path("sessions/s", plus), fmt.Append(nil, i), 0o600)) })
		}
		writers.Wait()
		for i := range 100 {
			got = append(got, contentOf(t, m.Path("sessions/s", fmt.Sprintf(numbered, i))))
		}
		assert.ElementsMatch(t, want, got)
		assertAbsent(t, m.Path("sessions/s", plus))
	}
}

func TestBlobs(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{Env: []string{"H=" + hexSum("right\n")}})
	m.Sh(`{ /bin/echo one; /bin/echo two; /bin/echo three; } > blobs/any.txt`)
	assert.Equal(t, hexSum("one\ntwo\nthree\n")+"\n", m.Sh(`ls -A $STORE/blobs`))
	assert.Contains(t, m.ShFails(`echo wrong > $WORK/f; cp $WORK/f blobs/$H`), "Invalid argument")
	assertAbsent(t, m.Path("blobs", hexSum("right\n")))
	assert.Equal(t, "right\nright\nright\n", m.Sh(`echo right > blobs/$H; cat blobs/$H
		echo right > $WORK/f; cp -p $WORK/f blobs/$H; cp $WORK/f blobs/; cat blobs/$H.png
		echo 'longer and wrong' > $WORK/f; if cp $WORK/f blobs/$H; then exit 1; fi; cat blobs/$H`))
	assert.Equal(t, "2\n", m.Sh(`ls blobs | wc -l`))
}

func TestSpillRuns(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	assert.Equal(t, "two\nthree\n", m.Sh(`cd sessions/s/spill; echo one > t; echo two > t; echo three >> t; cat t; ls -A`))
	assert.Equal(t, "0.my_tool.log\n1.my_tool.log\n0\n1\n", m.Sh(`cd sessions/s
		seq 20000 > 'spill/my tool!@a'; seq 30000 > 'spill/my tool!@b'; ls artifacts; jq -r .artifactId 'spill/my tool!@'{a,b}.json`))

	name := m.Path("sessions/s/spill/t")
	first := openPath(t, name, os.O_WRONLY|os.O_TRUNC)
	second := openPath(t, name, os.O_WRONLY|os.O_TRUNC)
	writeText(t, second, "b\xe6\x97")
	writeText(t, first, "a")
	held := openPath(t, name, os.O_RDONLY)
	writeText(t, second, "\xa5 more")
	assert.Equal(t, "b日 more", contentOf(t, name))
	info, err := held.Stat()
	require.NoError(t, err)
	snapshot := make([]byte, 100)
	n, _ := held.Read(snapshot)
	assert.Equal(t, "b\ufffd", string(snapshot[:n]))
	assert.EqualValues(t, n, info.Size())
}

func TestOldSpillResultsMakeRoom(t *testing.T) {
	m, _ := withSession(t)
	for i := range 400 {
		require.NoError(t, os.WriteFile(m.Path("sessions/s/spill", fmt.Sprint("t@", i)), []byte(strings.Repeat("x", 50_000)), 0o600))
	}
	assertAbsent(t, m.Path("sessions/s/spill/t@0"))
	assert.FileExists(t, m.Path("sessions/s/spill/t@100"))
}

func TestArtifactsAreOrdinaryFiles(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	const script = `mkdir -p d/e; echo one > d/e/f; echo two >> d/e/f; before=$(stat -c %i d/e/f)
		exec 3>> d/e/f; cd d/e; mv ../../d ../../g; mv f ../h; echo three >&3; cd -P ../..
		test $before = $(stat -c %i g/h); sed -i s/one/1/ g/h; truncate -s 9 g/h; chmod 640 g/h; touch -d @1000000000 g/h
		stat -c '%a %Y %s' g/h; cat g/h; rmdir g/e; find . | sort
		exec 4< g/h; rm -r g; cat <&4; ls -A`
	assert.Equal(t, m.Sh(`mkdir $WORK/plain; cd $WORK/plain; `+script), m.Sh(`cd sessions/s/artifacts; `+script))
}

func TestOutputsAcrossSessions(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/old sessions/young
		echo old > sessions/old/agent/Both.md; echo '["twin"]' > sessions/old/agent/Both.json; echo '[1]' > sessions/old/agent/Old.md
		echo young > sessions/young/agent/Both.md
		echo prose > sessions/young/agent/Twin.md; echo '{"a":1}' > sessions/young/agent/Twin.json
		echo mine > agent/Mine.md`)
	assert.Equal(t, "Both.md Mine.md Old Old.md Twin Twin.json Twin.md\n", m.Sh(`echo $(ls agent)`))
	assert.Equal(t, "young\n1\n1\ntwin\n", m.Sh(`cat agent/Both.md agent/Old/0 agent/Twin/a sessions/old/agent/Both/0`))
	assert.Equal(t, "old\n", m.Sh(`rm sessions/young/agent/Both.md; cat agent/Both.md`))

	chosen := m.Second("--session", "you")
	assert.Equal(t, "0-New.md Twin Twin.json Twin.md\n", chosen.Sh(`echo new > agent/+New.md; echo $(ls agent)`))
	assert.Equal(t, "new\n", m.Sh(`cat sessions/young/agent/0-New.md`))
}

func TestExtractionFollowsItsSource(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh("printf '```json\\n%s\\n```\\n' '" + `{"a/b":{"n":1.50},"list":[true,null],"s":"x\ny"}' > agent/O.md`)
	assert.Equal(t, "a%2Fb a%2Fb.json list list.json s\n1.50\nnull\nx\ny\n", m.Sh(`cd agent/O; echo $(ls); cat a%2Fb/n list/1 s`))
	assert.Equal(t, "1\n2\nnow a file\n", m.Sh(`for n in 1 2; do echo '{"list":['$n']}' > agent/O.md; cat agent/O/list/0; done
		echo '{"list":"now a file"}' > agent/O.md; cat agent/O/list
		echo prose > agent/O.md; test ! -e agent/O`))

	m.Sh(`seq 300 | jq -s '{items: map({n: .})}' > agent/Big.md`)
	assert.Equal(t, "300\n1\n", m.Sh(`parses() { jq .counters.jsonParses .status; }
		before=$(parses); ls -f agent > /dev/null; test $before = $(parses)
		cat agent/Big/items/*/n | wc -l; echo $(($(parses) - before))`))
}

func TestRefusalsChangeNothingAndSayWhy(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	m.Sh(`cp $WORK/in.jsonl $F; cd sessions/s; echo x > artifacts/+.bash.log; echo '{"a":1}' > agent/O.md`)
	blob := "blobs/" + strings.Fields(m.Sh(`ls blobs`))[0]
	create := func(name string) func() error { return func() error { return os.WriteFile(m.Path(name), nil, 0o600) } }
	mkdir := func(name string) func() error { return func() error { return syscall.Mkdir(m.Path(name), 0o700) } }
	unlink := func(name string) func() error { return func() error { return syscall.Unlink(m.Path(name)) } }
	rmdir := func(name string) func() error { return func() error { return syscall.Rmdir(m.Path(name)) } }
	rename := func(from, to string) func() error {
		return func() error { return syscall.Rename(m.Path(from), m.Path(to)) }
	}
	command := func(text string) func() error {
		return func() error { return os.WriteFile(m.Path("sessions/s/ctl"), []byte(text), 0o600) }
	}
	const survey = `cd $STORE; find . -type f | sort | xargs sha256sum; find sessions | sort`
	before := m.Sh(survey)
	for i, c := range []struct {
		do   func() error
		want syscall.Errno
	}{
		{create("x"), syscall.EPERM},
		{rmdir("blobs"), syscall.EPERM},
		{create(".status"), syscall.EROFS},
		{unlink(blob), syscall.EPERM},
		{rename(blob, "blobs/x"), syscall.EPERM},
		{func() error { return os.Truncate(m.Path(blob), 0) }, syscall.EPERM},
		{create("sessions/file"), syscall.EPERM},
		{mkdir("sessions/a\nb"), syscall.EINVAL},
		{mkdir("sessions/" + strings.Repeat("x", 250)), syscall.ENAMETOOLONG},
		{rename("sessions/s", "sessions/t"), syscall.EPERM},
		{rmdir("sessions/s"), syscall.ENOTEMPTY},
		{rmdir("sessions/s/artifacts"), syscall.ENOTEMPTY},
		{rmdir("sessions/s/agent"), syscall.ENOTEMPTY},
		{mkdir("sessions/s/more"), syscall.EPERM},
		{create("sessions/s/stored.jsonl"), syscall.EROFS},
		{rename("sessions/s/session.jsonl", "sessions/s/ctl"), syscall.EPERM},
		{func() error { return os.Symlink("/", m.Path("sessions/s/artifacts/link")) }, syscall.EPERM},
		{create("sessions/s/artifacts/0"), syscall.EROFS},
		{unlink("sessions/s/artifacts/0"), syscall.EROFS},
		{create("sessions/s/artifacts/7"), syscall.EINVAL},
		{rename("sessions/s/artifacts/0.bash.log", "sessions/s/artifacts/+.bash.log"), syscall.EINVAL},
		{rename("sessions/s/agent/O.md", "sessions/s/agent/+O.md"), syscall.EINVAL},
		{create("sessions/s/agent/+.md"), syscall.EINVAL},
		{create("sessions/s/spill/bash.json"), syscall.EINVAL},
		{create("agent/O.md"), syscall.EROFS},
		{unlink("agent/O.md"), syscall.EROFS},
		{create("agent/O/a"), syscall.EROFS},
		{unlink("agent/O/a"), syscall.EROFS},
		{command("dance\n"), syscall.EINVAL},
		{command("fork s\n"), syscall.EEXIST},
		{command("move relative\n"), syscall.EINVAL},
		{mkdir("sessions/._s"), syscall.EINVAL},
		{mkdir("sessions/s/artifacts/._d"), syscall.EPERM},
	} {
		assert.ErrorIs(t, c.do(), c.want, "case %d", i)
		harness.Eventually(t, fmt.Sprint("one line for case ", i), func() bool { return strings.Count(m.Log(), " refused") == i+1 })
	}
	assert.Equal(t, before, m.Sh(survey))
}

func TestForkAndMoveThroughCtl(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	agent := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	writeText(t, agent, "{\"n\":1}\n{\"n\":")
	require.NoError(t, agent.Sync())
	m.Sh(`seq 20000 > sessions/s/spill/bash; printf 'move /srv/my app\r\n' > sessions/s/ctl`)
	writeText(t, agent, "2}\n")
	m.Sh(`echo fork child > sessions/s/ctl`)
	assert.Equal(t, `["child","/srv/my app","s"]`+"\n{\"n\":1}\n{\"n\":2}\n1\n", m.Sh(`cd sessions/child
		head -n 1 session.jsonl | jq -c '[.id, .cwd, .parentSession]'; tail -n +2 session.jsonl
		seq 20000 > spill/bash; jq -r .artifactId spill/bash.json`))
	assert.Equal(t, "4\n", m.Sh(`ls "$STORE/sessions/--srv-my app--" | wc -l; ls -A $STORE/sessions/default`))
}

func TestDfShowsTheStoresDisk(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	assert.Equal(t, m.Sh(`df -k --output=size $STORE`), m.Sh(`df -k --output=size sessions`))
}
