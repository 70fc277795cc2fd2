//go:build stress

package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withMemoryCap mounts a daemon that dies if it asks for more than 2 GiB. The
// race detector alone asks for more.
func withMemoryCap(t *testing.T) *harness.FS {
	m := harness.Mount(t, harness.Options{Wrapper: []string{"prlimit", fmt.Sprint("--data=", 2048*mib)}})
	t.Cleanup(func() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Pid()))
		t.Logf("%s", regexp.MustCompile(`VmHWM:.*`).Find(status))
	})
	return m
}

func TestStressLinePastTheLimit(t *testing.T) { refuseLongLine(t, withMemoryCap(t)) }

func TestStressExtractionLimits(t *testing.T) { refuseLargeDocuments(t, withMemoryCap(t)) }

// lineAtTheLimit repeats unit as often as it fits, and pads with spaces.
func lineAtTheLimit(start, unit, end string) string {
	room := lineLimit - len(start) - len(end)
	return start + strings.Repeat(unit, room/len(unit)) + end + strings.Repeat(" ", room%len(unit)) + "\n"
}

func TestStressLineAtTheLimit(t *testing.T) {
	for name, parts := range map[string][3]string{
		"image": {`{"content":[{"type":"image","data":"`, base64.StdEncoding.EncodeToString(pictureBytes(1, 300)), `"}]}`},
		"text":  {`{"words":[`, `"seventy",`, `""]}`},
	} {
		t.Run(name, func(t *testing.T) {
			m, line := withMemoryCap(t), lineAtTheLimit(parts[0], parts[1], parts[2])
			require.NoError(t, os.WriteFile(m.Work+"/line", []byte(line), 0o600))
			m.Sh(`mkdir sessions/s; F=sessions/s/session.jsonl
				cp $WORK/line $F; cmp $WORK/line $F
				head -c -1 $WORK/line > $F; echo >> $F; cmp $WORK/line $F
				cp $WORK/line $F.new; mv $F.new $F; cmp $WORK/line $F`)
			assert.Contains(t, m.ShFails(`{ printf ' '; cat $WORK/line; } > $WORK/longer
				F=sessions/s/session.jsonl; cp $WORK/longer $F.new; mv $F.new $F`), "File too large")
			m.Sh(`cmp $WORK/line sessions/s/session.jsonl`)
		})
	}
	t.Run("one string", func(t *testing.T) {
		m := withMemoryCap(t)
		writeText(t, startLine(t, m, "s", 0), lineAtTheLimit(`{"text":"`, `seventy\n`, `"}`))
		assert.Equal(t, fmt.Sprintf("500000\n%d\n", (lineLimit-11)/9*8),
			m.Sh(`cd sessions/s; jq '.text | length' session.jsonl; cat artifacts/truncated/* | wc -c`))
	})
}

func TestStressLineFullOfTransientKeys(t *testing.T) {
	m := withMemoryCap(t)
	line := lineAtTheLimit(`[`, `{"partialJson":0},`, `0]`)
	writeText(t, startLine(t, m, "s", 0), line)
	assertFileHolds(t, m.Path("sessions/s/session.jsonl"), []byte(strings.ReplaceAll(line, `"partialJson":0`, "")))
}

func TestStressUnfinishedLinesTogether(t *testing.T) {
	const writers, each = 32, 16 * mib
	m := withMemoryCap(t)
	var open []*os.File
	for i := range writers {
		open = append(open, startLine(t, m, fmt.Sprint("s", i), each))
	}
	assert.Equal(t, 512*mib, countersOf(t, m).UnfinishedLineBytes)
	late := startLine(t, m, "late", 0)
	_, err := late.WriteString(`{"late":`)
	require.ErrorIs(t, err, syscall.ENOMEM)
	assert.Contains(t, m.Log(), "unfinished lines have reached their limit of 512 MiB together")
	assertStillServes(t, m)

	for _, f := range open {
		writeText(t, f, "\n")
		assertFileHolds(t, f.Name(), []byte(strings.Repeat("x", each)+"\n"))
	}
	writeText(t, late, `{"late":`)
	writeText(t, late, "1}\n")
	assert.Equal(t, `{"late":1}`+"\n", contentOf(t, late.Name()))
	assert.Zero(t, countersOf(t, m).UnfinishedLineBytes)
}

func TestStressDensestDocument(t *testing.T) {
	m := withMemoryCap(t)
	const count = documentLimit/2 - 1
	require.NoError(t, os.WriteFile(m.Path("agent/Dense.md"), []byte("["+strings.Repeat("0,", count-1)+"7]"), 0o600))
	assert.Equal(t, "7\n", contentOf(t, m.Path("agent/Dense", fmt.Sprint(count-1))))
	assertStillServes(t, m)
}
