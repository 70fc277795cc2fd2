package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

var jsonKey = regexp.MustCompile(`"\w+":`)

// spellings write the same JSON as other programs do. Each has its own name,
// which serves as an id.
var spellings = []struct {
	name    string
	respell func(string) string
	// mark is what the sample's "~" reads as.
	mark string
}{
	{"clean", func(s string) string { return s }, "~"},
	{"crlf", strings.NewReplacer("\n", "\r\n").Replace, "~"},
	{"bom", func(s string) string { return "\ufeff" + s }, "~"},
	{"no-final-lf", func(s string) string { return strings.TrimSuffix(s, "\n") }, "~"},
	{"empty-lines", func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n \t\n") }, "~"},
	{"spaces", strings.NewReplacer(`":`, `" : `, `,"`, `, "`, "{", "{ ").Replace, "~"},
	{"escaped-keys", func(s string) string {
		return jsonKey.ReplaceAllStringFunc(s, func(key string) string { return fmt.Sprintf(`"\u%04x%s`, key[1], key[2:]) })
	}, "~"},
	{"lone-surrogate", strings.NewReplacer("~", `\ud83d`).Replace, "\ufffd"},
	{"line-separator", strings.NewReplacer("~", "\u2028").Replace, "\u2028"},
	{"notepad", func(s string) string { return "\ufeff" + strings.ReplaceAll(strings.TrimSuffix(s, "\n"), "\n", "\r\n") }, "~"},
}

// recordsIn decodes each line that is not empty, with a decoder that is not agentfs's.
func recordsIn(t *testing.T, text string) (records []map[string]json.RawMessage) {
	t.Helper()
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if strings.TrimSpace(line) != "" {
			var record map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(line), &record), "%.200q", line)
			records = append(records, record)
		}
	}
	return records
}

func TestSessionsInAnySpelling(t *testing.T) {
	const head = `{"type":"title","title":"a~b"}` + "\n" +
		`{"type":"session","version":3,"id":"old","timestamp":"2026-01-02T03:04:05.000Z","cwd":"/srv/old","note":"~"}` + "\n"
	sample := func(transient, long, image string) string {
		return head + `{"type":"message",` + transient + `"message":{"role":"user","content":"hello~there"}}` + "\n" +
			`{"type":"custom","note":"~","text":"` + long + `"}` + "\n" + strings.Replace(image, "{", `{"note":"~",`, 1)
	}
	const suffix = `\n\n[Session persistence truncated large content]`
	m := harness.Mount(t, harness.Options{})
	for i, s := range spellings {
		t.Run(s.name, func(t *testing.T) {
			image := pictureBytes(byte(i), 3000)
			written := s.respell(sample(`"partialJson":"x",`, strings.Repeat("x", 500_001), pictureRecord(image)))
			want := s.respell(sample("", strings.Repeat("x", 500_000-len(suffix)+2)+suffix, pictureRecord(image)))
			dir := m.Path("sessions", s.name)
			require.NoError(t, os.Mkdir(dir, 0o700))
			require.NoError(t, os.WriteFile(dir+"/session.jsonl", []byte(written), 0o600))
			assertFileHolds(t, dir+"/session.jsonl", []byte(want))
			assertFileHolds(t, m.Path("blobs", hexSum(string(image))), image)
			assert.Contains(t, contentOf(t, dir+"/stored.jsonl"), hexSum(string(image)))
			assert.Regexp(t, `(?s)hello.there`, m.CLI("show", s.name))

			m.Sh(fmt.Sprintf(`cd sessions/%s; echo fork %[1]s-fork > ctl; echo move /srv/new > ctl; echo '{"next":1}' >> session.jsonl`, s.name))
			moved := strings.TrimSuffix(strings.Replace(want, "/srv/old", "/srv/new", 1), "\n") + "\n" + `{"next":1}` + "\n"
			assertFileHolds(t, dir+"/session.jsonl", []byte(moved))
			original, fork := recordsIn(t, want), recordsIn(t, contentOf(t, dir+"-fork/session.jsonl"))
			require.Len(t, fork, len(original))
			assert.NotEqual(t, original[1]["timestamp"], fork[1]["timestamp"])
			original[1]["id"], original[1]["parentSession"] = []byte(`"`+s.name+`-fork"`), []byte(`"`+s.name+`"`)
			original[1]["timestamp"] = fork[1]["timestamp"]
			assert.True(t, assert.ObjectsAreEqual(original, fork), "the fork's header is %s", fork[1])

			type row struct{ ID, Title, Cwd, Parent string }
			var rows []row
			require.NoError(t, json.Unmarshal([]byte(m.CLI("ls", "--json")), &rows))
			assert.Contains(t, rows, row{s.name, "a" + s.mark + "b", "/srv/new", ""})
			assert.Contains(t, rows, row{s.name + "-fork", "a" + s.mark + "b", "/srv/old", s.name})
		})
	}
	assert.Contains(t, m.CLI("fsck"), "no findings")
	m.CLI("gc", "--apply", "--min-age", "0")
	assert.Len(t, strings.Fields(m.Sh(`ls blobs`)), len(spellings), "gc finds the references")
}

func TestOutputsInAnySpelling(t *testing.T) {
	const document = "{\n\"findings\":[\n{\"title\":\"a~b\",\"score\":1.50}\n],\n\"done\":true\n}\n"
	m := harness.Mount(t, harness.Options{})
	for _, s := range spellings {
		for name, text := range map[string]string{s.name: document, s.name + "-fenced": "```json\n" + document + "```\n"} {
			t.Run(name, func(t *testing.T) {
				require.NoError(t, os.WriteFile(m.Path("agent", name+".md"), []byte(s.respell(text)), 0o600))
				assertFileHolds(t, m.Path("agent", name+".md"), []byte(s.respell(text)))
				assert.Contains(t, strings.Fields(m.Sh(`ls agent`)), name)
				assert.Equal(t, "done findings findings.json\na"+s.mark+"b\n1.50\ntrue\n",
					m.Sh(`cd agent/`+name+`; echo $(ls); cat findings/0/title '.findings[0].score' done`))
				assert.Equal(t, "{\n  \"title\": \"a"+s.mark+"b\",\n  \"score\": 1.50\n}\n", contentOf(t, m.Path("agent", name, "findings/0.json")))
				assert.Equal(t, "a"+s.mark+"b\n", m.CLI("read", "agent://"+name+"/findings/0/title"))
			})
		}
	}
}
