package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestGCRemovesUnreferencedBlobs(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withImages + `
		for s in kept archived removed; do shot $s; mkdir sessions/$s; cp "$WORK/$s.jsonl" sessions/$s/session.jsonl; done
		mkdir -p "$STORE/archive/sessions"; gzip < sessions/archived/stored.jsonl > "$STORE/archive/sessions/a.jsonl.gz"
		rm -r sessions/archived sessions/removed
		cp "$WORK/kept.jsonl" "$WORK/removed.jsonl" files/; rm files/removed.jsonl
		rm -r "$STORE/.agentfs/trash"`)
	assert.Equal(t, "Nothing to remove.\nSpared 2 unreferenced blobs stored in the last 1h (--min-age).\n", m.CLI("gc", "--apply"))

	listing := m.Sh(withImages + `printf '%s  150 kB\n' {blobs,.agentfs/files-blobs}/$(name removed)`)
	assert.Equal(t, listing+"Would remove 2 blobs (300 kB). To do so, run it with --apply.\n", m.CLI("gc", "--min-age", "0"))
	m.Sh(`cp "$STORE/archive/sessions/a.jsonl.gz" "$WORK/whole"; truncate -s 30 "$STORE/archive/sessions/a.jsonl.gz"`)
	assert.Contains(t, m.ShFails(`agentfs gc --apply --min-age 0`), "a.jsonl.gz refers to: its gzip data is cut short; nothing was removed")
	m.Sh(`cp "$WORK/whole" "$STORE/archive/sessions/a.jsonl.gz"`)
	assert.Equal(t, listing+"Removed 2 blobs (300 kB).\n", m.CLI("gc", "--apply", "--min-age", "0"))

	m.Remount()
	m.Sh(withImages + `cmp sessions/kept/session.jsonl "$WORK/kept.jsonl"; cmp files/kept.jsonl "$WORK/kept.jsonl"
		diff <(ls blobs) <({ name kept; name archived; } | sort)`)
}

func TestGCRefusesABadAge(t *testing.T) {
	m := harness.New(t, harness.Options{})
	for _, age := range []string{"-1h", "7", "soon"} {
		r := m.TryCLI("gc", "--min-age", age)
		assert.Equal(t, 2, r.Code, age)
		assert.Contains(t, r.Stderr, "min-age")
	}
}

// Each writer's one blob is by turns garbage and named again, while two sweeps
// that spare nothing run without a pause.
func TestGCBesideWritersThatNameOldBlobs(t *testing.T) {
	m := harness.Mount(t, harness.Options{Race: true})
	m.Race = false // a sweep has one goroutine, and quicker sweeps meet more writes
	out := m.Sh(withImages + `
		sweep() { until [ -e "$WORK/done" ]; do agentfs gc --apply --min-age 0 >> "$WORK/log"; done; }
		churn() {
			local file=$1 line=$WORK/$2.jsonl n=0
			until [ $((n += 1)) -gt 40 ] && grep -q "$(name $2)" "$WORK/log"; do
				cat "$line" >> $file; eval "${3-}"; cmp $file "$line"
				: > $file; sleep 0.0$((n % 4))
			done
		}
		shot a; shot b; shot c; mkdir sessions/s sessions/r; touch "$WORK/log"
		sweep & sweeps=$!; sweep & sweeps+=" $!"
		churn sessions/s/session.jsonl a & writers=$!
		churn sessions/r/session.jsonl b 'sed -i s/x/x/ $file' & writers+=" $!"
		churn files/t.jsonl c 'mv $file files/away; mv files/away $file' & writers+=" $!"
		for pid in $writers; do wait $pid; done
		touch "$WORK/done"
		for pid in $sweeps; do wait $pid; done
		agentfs fsck`)
	assert.Contains(t, out, "no findings")
	assert.NotContains(t, m.Log(), "missing")
}
