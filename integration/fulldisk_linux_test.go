package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withSmallDisk mounts a store on a small tmpfs, with the session s.
func withSmallDisk(t *testing.T) (m *harness.FS, transcript string) {
	m = harness.New(t, harness.Options{Env: []string{"F=sessions/s/session.jsonl"}})
	m.Sh(`mkdir -p "$STORE"; mount -t tmpfs -o size=4m tmpfs "$STORE"`)
	m.Start()
	m.Sh(`mkdir sessions/s; echo '{"first":1}' >> $F`)
	return m, m.Path("sessions/s/session.jsonl")
}

// fillDisk leaves so many bytes free, until makeRoom is called.
func fillDisk(t *testing.T, m *harness.FS, free int) (makeRoom func()) {
	m.Sh(fmt.Sprintf(`cat /dev/zero > "$STORE/ballast" || truncate -s -%d "$STORE/ballast"`, free))
	return func() { require.NoError(t, os.Remove(m.StorePath("ballast"))) }
}

func TestAppendToAFullDisk(t *testing.T) {
	harness.AlsoPortable(t)
	m, transcript := withSmallDisk(t)
	text := `{"text":"` + strings.Repeat("x", 100_000) + `"}` + "\n"
	for name, line := range map[string]string{
		"text":  text,
		"image": pictureRecord(pictureBytes(1, 100_000)),
		"cut":   `{"text":"` + strings.Repeat("x", 510_000) + `"}` + "\n",
	} {
		m.Sh(`echo '{"first":1}' > $F`)
		for _, free := range []int{0, 64 << 10} {
			makeRoom := fillDisk(t, m, free)
			require.NoError(t, os.WriteFile(m.Work+"/line", []byte(line), 0o600))
			for _, script := range []string{`cat $WORK/line >> $F`, `dd if=$WORK/line bs=4k >> $F`, `printf '%s\n' "$(< $WORK/line)" >> $F`} {
				assert.Contains(t, m.ShFails(script), "No space left on device", name)
				assertFileHolds(t, transcript, []byte(`{"first":1}`+"\n"))
			}
			assert.Empty(t, m.Sh(`cd $STORE; find blobs sessions -name '.agentfs-tmp-*'`), name)
			makeRoom()
		}
		m.Sh(`cat $WORK/line >> $F`)
		assert.Equal(t, "2\n", m.Sh(`jq -s length $F`), name)
	}
	assert.Contains(t, m.CLI("fsck"), "no findings")
}

func TestOpenWriterGoesOnAfterAFullDisk(t *testing.T) {
	m, transcript := withSmallDisk(t)
	agent := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	want := contentOf(t, transcript)
	start, end := `{"text":"`+strings.Repeat("x", 50_000), `"}`+"\n"
	for next, stored := range map[string]string{end: start + end, `{"gave":"up"}` + "\n": `{"gave":"up"}` + "\n"} {
		makeRoom := fillDisk(t, m, 8<<10)
		writeText(t, agent, start)
		_, err := agent.WriteString(end)
		require.ErrorIs(t, err, syscall.ENOSPC)
		assertFileHolds(t, transcript, []byte(want))

		makeRoom()
		writeText(t, agent, next)
		want += stored
		assertFileHolds(t, transcript, []byte(want))
	}
}

func TestRewriteForkAndMoveOnAFullDisk(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSmallDisk(t)
	m.Sh(`seq 20000 | jq -c '{n: .}' >> $F; echo out > sessions/s/artifacts/0.bash.log; cp $F $F.new`)
	const survey = `cd $STORE; find . -type f ! -name ballast | sort | xargs sha256sum`
	scripts := []string{`mv $F.new $F`, `sed -i 1d $F`, `truncate -s 100000 $F`, `echo fork child > sessions/s/ctl`, `echo move /srv > sessions/s/ctl`}
	before := m.Sh(survey)
	for _, free := range []int{0, 64 << 10, 208 << 10} {
		makeRoom := fillDisk(t, m, free)
		for _, script := range scripts {
			assert.Contains(t, m.ShFails(script), "No space left on device", script)
			assert.Equal(t, before, m.Sh(survey), script)
		}
		makeRoom()
	}
	m.Sh(strings.Join(scripts, "\n"))

	fillDisk(t, m, 0)
	assert.Equal(t, "s\n", m.Sh(`rm -r sessions/child; ls sessions`), "removing needs no room")
}

func TestSpillOnAFullDisk(t *testing.T) {
	m, _ := withSmallDisk(t)
	tail := m.Sh(`seq 100000 | tail -c 51200`)
	for _, free := range []int{0, 200 << 10} {
		makeRoom := fillDisk(t, m, free)
		text, isTail := strings.CutPrefix(m.Sh(`seq 100000 > sessions/s/spill/bash; cat sessions/s/spill/bash`), tail)
		require.True(t, isTail)
		assert.Regexp(t, `^\[Showing last 51200 of 588895 bytes\. Full output was not saved: .*no space left on device\]\n$`, text)
		var summary struct{ Output, ArtifactID, ArtifactError string }
		require.NoError(t, json.Unmarshal([]byte(m.Sh(`cat sessions/s/spill/bash.json`)), &summary))
		assert.True(t, summary.Output == tail)
		assert.Empty(t, summary.ArtifactID)
		assert.Contains(t, summary.ArtifactError, "no space left on device")

		makeRoom()
		m.Sh(`cd sessions/s; seq 100000 > spill/bash; seq 100000 | cmp - artifacts/$(jq -r .artifactId spill/bash.json)`)
	}
}

// Programs that print through stdio ignore a failed write, and send the next buffer.
func TestWriterThatIgnoresAFullDisk(t *testing.T) {
	m, transcript := withSmallDisk(t)
	long := strings.Repeat("x", 20_000)
	for name, c := range map[string]struct{ accepted, refused string }{
		"from a line's start": {"", `{"a":"` + long + `"}` + "\n" + `{"b":"one`},
		"from inside a line":  {`{"a":"one`, long + `"}` + "\n" + `{"b":"one`},
	} {
		m.Sh(`echo '{"first":1}' > $F`)
		f := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
		makeRoom := fillDisk(t, m, 0)
		writeText(t, f, c.accepted)
		_, err := f.WriteString(c.refused)
		require.ErrorIs(t, err, syscall.ENOSPC)
		makeRoom()
		for _, rest := range []string{`two"}` + "\n" + `{"c":"one`, `three"}` + "\n"} {
			_, err = f.WriteString(rest)
			assert.ErrorIs(t, err, syscall.ENOSPC, name)
		}
		writeText(t, f, `{"whole":1}`+"\n")
		require.NoError(t, f.Close())
		assert.Equal(t, `{"first":1}`+"\n"+`{"whole":1}`+"\n", contentOf(t, transcript), name)
	}

	m.Sh(`echo '{"first":1}' > $F`)
	fillDisk(t, m, 0)
	assert.Contains(t, m.Try(`seq 100 260 | jq -c '{n: ., again: ., more: .}' >> $F`).Stderr, "No space left on device")
	m.Sh(`jq -s '.[0].first == 1 and all(.first or .n == .again and .n == .more)' $F | grep -x true`)
}
