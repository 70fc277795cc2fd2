package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withImages starts a script. `shot NAME` makes $WORK/NAME, an image, and
// $WORK/NAME.jsonl, a line that holds it. `name NAME` prints its blob's name.
const withImages = `
shot() {
	head -c 150000 /dev/urandom > "$WORK/$1"
	printf '{"content":[{"type":"image","data":"%s"}]}\n' "$(base64 < "$WORK/$1" | tr -d '\n')" > "$WORK/$1.jsonl"
}
name() { sha256sum < "$WORK/$1" | cut -c1-64; }
`

// fsckFindings runs fsck, and returns its exit code and "kind path[:line]" of each finding.
func fsckFindings(t *testing.T, m *harness.FS, flags ...string) (code int, findings []string) {
	t.Helper()
	r := m.TryCLI(append([]string{"fsck", "--json"}, flags...)...)
	require.Empty(t, r.Stderr)
	var report struct {
		Findings []struct {
			Kind, Path string
			Line       int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(r.Stdout), &report))
	for _, f := range report.Findings {
		findings = append(findings, strings.TrimSuffix(fmt.Sprintf("%s %s:%d", f.Kind, f.Path, f.Line), ":0"))
	}
	return r.Code, findings
}

func TestFsckFindsDamageThatWritingAgainMends(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	hash := strings.TrimSpace(m.Sh(withImages + `shot a; agentfs new s >/dev/null
		cat "$WORK/a.jsonl" >> sessions/s/session.jsonl; cp "$WORK/a.jsonl" files/t.jsonl; name a`))
	session := strings.TrimSpace(m.Sh(`cd "$STORE"; ls sessions/*/*.jsonl`))
	assert.Equal(t, "Checked 2 blobs and 2 transcripts: no findings.\n", m.CLI("fsck"))

	m.Sh(`truncate -s 10 "$STORE"/blobs/* "$STORE"/.agentfs/files-blobs/*`)
	missing := []string{"missing-blob .agentfs/files/t.jsonl", "missing-blob " + session + ":2"}
	for _, flags := range [][]string{nil, {"--repair"}} {
		code, found := fsckFindings(t, m, flags...)
		assert.Equal(t, 1, code)
		assert.ElementsMatch(t, append([]string{"bad-blob blobs/" + hash, "bad-blob .agentfs/files-blobs/" + hash}, missing...), found)
	}
	_, found := fsckFindings(t, m)
	assert.Equal(t, missing, found)
	assert.Equal(t, "10\n", m.Sh(`cat "$STORE"/blobs/.quarantine/*/* | wc -c | tr -d ' '; ls -A blobs`))

	m.Sh(`cat "$WORK/a.jsonl" >> sessions/s/session.jsonl; cp "$WORK/a.jsonl" files/u.jsonl; cmp files/t.jsonl files/u.jsonl`)
	m.CLI("fsck")
}

func TestFsckRepairsWithPartsOnAnotherDisk(t *testing.T) {
	m := harness.New(t, harness.Options{})
	parent := "/dev/shm"
	if _, err := os.Stat(parent); err != nil { // macOS has no second disk to offer
		parent = m.Work
	}
	other, err := os.MkdirTemp(parent, "agentfs-test-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(other) })
	m.Env = []string{"OTHER=" + other}
	m.Sh(withImages + `shot a; mkdir -p real "$OTHER"/{blobs,sessions/p}; ln -s "$WORK/real" "$STORE"; ln -s "$OTHER"/* real/
		echo bad > "$STORE/blobs/$(name a)"; echo half > "$STORE/sessions/p/.agentfs-tmp-A"`)
	assert.Contains(t, m.CLI("fsck", "--repair"), "2 findings, 2 repaired")
	assert.Equal(t, "bad\nhalf\n", m.Sh(`cat "$OTHER"/blobs/.quarantine/*/* "$OTHER"/sessions/.quarantine/*/p/.agentfs-tmp-A`))
	assert.Equal(t, "[]\n", m.CLI("ls", "--json"))
	m.CLI("fsck")
}

func TestMaintenanceChangesNothingUnasked(t *testing.T) {
	m := harness.New(t, harness.Options{})
	for _, command := range []string{"fsck", "fsck --repair", "gc", "gc --apply --force", "du"} {
		assert.Contains(t, m.ShFails(`agentfs `+command), "no such file")
		assertAbsent(t, m.Store)
	}
	m.Sh(withImages + `shot a; mkdir -p "$STORE"/{blobs,sessions/p}; cp a "$STORE/blobs/$(name a)"
		echo torn > "$STORE/sessions/p/s.jsonl"; touch "$STORE/sessions/p/.agentfs-tmp-A"
		find "$STORE" -exec touch -t 202001010000 {} +; touch -t 202001010001 before`)
	assert.Contains(t, m.TryCLI("fsck").Stdout, "2 findings; --repair would deal with 1")
	assert.Contains(t, m.CLI("gc"), "Would remove 1 blob (150 kB). To do so, run it with --apply --force.")
	assert.Contains(t, m.ShFails(`agentfs gc --apply`), "--force")
	m.CLI("du")
	assert.Empty(t, m.Sh(`find "$STORE" -newer before`))

	m.Sh(`rm -r "$STORE/sessions"; ln -s "$WORK/unmounted" "$STORE/sessions"`)
	for _, command := range []string{"fsck", "gc --apply --force", "du"} {
		assert.Contains(t, m.ShFails(`agentfs `+command), "sessions is a link to "+m.Work+"/unmounted")
	}
	m.Sh(withImages + `cmp a "$STORE/blobs/$(name a)"`)
}

func TestMaintenancePrintsNamesAsText(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir -p "$STORE/sessions"; cd "$STORE/sessions"; name=$'a\e[2J\xc2\x9b\tb'; echo no > "$name.jsonl"; ln -s /nowhere "$name"`)
	for _, command := range []string{"fsck", "fsck --json", "du", "du --json", "gc"} {
		out := m.Try(`agentfs ` + command + ` 2>&1`).Stdout
		assert.Contains(t, out, "[2J", command)
		assert.False(t, strings.ContainsAny(out, "\x1b\u009b"), "%s: %q", command, out)
	}
}

func TestFsckShowsProgressOnATerminal(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.CLI("new")
	assert.Contains(t, m.Sh(`python3 -c 'import pty; pty.spawn(["agentfs", "fsck"])'`), "Checking")
	assert.Empty(t, m.TryCLI("fsck").Stderr)
}

func TestFsckBesideABusyMount(t *testing.T) {
	m := harness.Mount(t, harness.Options{Race: true})
	m.Race = false // quicker checks meet more writes
	out := m.Sh(withImages + `
		mkdir sessions/s; echo out > sessions/s/artifacts/0.bash.log
		exec 3>> sessions/s/session.jsonl; printf '{"half":' >&3; sync sessions/s/session.jsonl
		mkdir sessions/busy; echo out > sessions/busy/artifacts/0.bash.log
		for i in $(seq 25); do
			shot a; cat "$WORK/a.jsonl" >> sessions/busy/session.jsonl; cat "$WORK/a.jsonl" > files/$i.jsonl
			printf '{"text":"%0600000d"}\n' 0 > sessions/busy/session.jsonl
			echo "fork f$i" > sessions/busy/ctl; echo "move /srv/$((i % 2))" > sessions/busy/ctl
			sed -i.bak s/text/txt/ sessions/f$i/session.jsonl; rm -r sessions/f$i
		done & busy=$!
		while agentfs fsck --repair || exit; kill -0 $busy 2>/dev/null; do sleep 0.02; done
		wait $busy; echo '1}' >&3
		find "$STORE" -name .quarantine`)
	for line := range strings.Lines(out) {
		assert.Regexp(t, `no findings|note: no-header`, line)
	}
}

func TestRepairAndSweepAfterKills(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withImages + `shot a; mkdir sessions/s; cp "$WORK/a.jsonl" sessions/s/session.jsonl; echo out > sessions/s/artifacts/0.bash.log`)
	for round := range 4 {
		m.Sh(fmt.Sprintf(`ctl=$MNT/sessions/s/ctl
			(n=0; while echo "fork f%d-$((n += 1))" > "$ctl"; do echo "move /srv/$n" > "$ctl" || break; done) 2>/dev/null & busy=$!
			until [ -e sessions/f%[1]d-1 ]; do sleep 0.01; done; kill -KILL %d; wait $busy || true`, round, m.Pid()))
		m.Wait()
		t.Log(m.CLI("fsck", "--repair"))
		assert.Contains(t, m.CLI("fsck"), "no findings")
		m.CLI("gc", "--apply", "--min-age", "0")
		m.Start()
		m.Sh(`for s in sessions/*; do tail -n 1 $s/session.jsonl | cmp - "$WORK/a.jsonl"; grep -qx out $s/artifacts/0.bash.log; done`)
	}
}
