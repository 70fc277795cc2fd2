package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The agents' shares are those of 22 real transcripts of Claude Code, Codex and pi. Of
// their bytes 42% show in the pages, which zstd makes 4.7 times smaller; the text here is
// roughly fitted to both. The mean size is that of 697 real transcripts.
const meanConversation = 440_000

// rareWord is in one conversation in 500, and is made of syllables that all of them have.
const rareWord = "renatiluncor"

// An author writes conversations whose words follow Zipf's law, and which quote the
// same lines again as an agent reads the same files.
type author struct {
	*generator
	vocabulary []string
	zipf       *rand.Zipf
	quoted     []string
	when       time.Time
}

func newAuthor() *author {
	g := newGenerator()
	a := &author{generator: g, vocabulary: append([]string(nil), words...)}
	syllables := strings.Fields("re na ti lun cor in ter on al er ate de con pro ex st ing ment ly ou pa se mo vi ble ch un fi ge ro ad ma")
	for len(a.vocabulary) < 200_000 {
		word := ""
		for range 2 + g.IntN(3) {
			word += syllables[g.IntN(len(syllables))]
		}
		a.vocabulary = append(a.vocabulary, word)
	}
	a.zipf = rand.NewZipf(g.Rand, 1.3, 4, uint64(len(a.vocabulary)-1))
	return a
}

// text returns a JSON string of about size bytes.
func (a *author) text(size int, code bool) string {
	var out strings.Builder
	for out.Len() < size {
		if n := len(a.quoted); code && n > 20 && a.chance(.075) {
			out.WriteString(strings.Join(a.quoted[a.IntN(n-20):][:20], ""))
			continue
		}
		line, separators := "", "      ,"
		if code {
			line, separators = "\t\t\t"[:a.IntN(4)], "   .(_=\""
		}
		for range 2 + a.IntN(10) {
			line += a.vocabulary[a.zipf.Uint64()] + string(separators[a.IntN(len(separators))])
		}
		if line += "\n"; code {
			a.quoted = append(a.quoted, line)
		}
		out.WriteString(line)
	}
	text, _ := json.Marshal(out.String()) // a string cannot fail
	return string(text)
}

func (a *author) uuid() string {
	return fmt.Sprintf("%08x-%04x-7%03x-8000-%012x", a.Uint32(), a.IntN(1<<16), a.IntN(1<<12), a.Uint64()>>16)
}

// A dialect has an agent's lines for the start, a prompt, and a step with a tool. Each
// $NAME stands for a value.
type dialect struct {
	share              float64
	path               string
	head, prompt, step string
}

const (
	claudeEnvelope = `{"parentUuid":"$UUID","isSidechain":false,"userType":"external","cwd":"$CWD","sessionId":"$ID","version":"2.1.170",` +
		`"gitBranch":"main","uuid":"$UUID","timestamp":"$TIME",`
	tokenUsage = `"usage":{"input_tokens":3,"cache_creation_input_tokens":655,"cache_read_input_tokens":71044,"output_tokens":212,` +
		`"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":655},"service_tier":"standard"}`
	claudeReply = claudeEnvelope + `"type":"assistant","message":{"model":"opus","id":"msg_$CALL","role":"assistant",` + tokenUsage + `,"content":[`
	codexItem   = `{"timestamp":"$TIME","type":"response_item","payload":{"type":`
	codexEvent  = `{"timestamp":"$TIME","type":"event_msg","payload":{"type":`
	piMessage   = `{"type":"message","timestamp":"$TIME","message":{"role":`
)

var dialects = []dialect{
	{.35, "claude/$PROJECT/$ID.jsonl", `{"type":"permission-mode","permissionMode":"default","sessionId":"$ID"}` + "\n",
		claudeEnvelope + `"type":"user","message":{"role":"user","content":$WORDS}}` + "\n",
		claudeReply + `{"type":"thinking","thinking":"","signature":"$SIGNATURE"}]}}` + "\n" +
			claudeReply + `{"type":"text","text":$WORDS}]}}` + "\n" +
			claudeReply + `{"type":"tool_use","id":"$CALL","name":"Bash","input":{"command":$COMMAND}}]}}` + "\n" +
			claudeEnvelope + `"type":"user","message":{"role":"user","content":[{"type":"tool_result","tool_use_id":"$CALL","content":$OUTPUT}]},` +
			`"toolUseResult":{"stdout":$OUTPUT}}` + "\n"},
	{.41, "codex/$DATE/rollout-$ID.jsonl", `{"timestamp":"$TIME","type":"session_meta","payload":{"id":"$ID","timestamp":"$TIME","cwd":"$CWD"}}` + "\n",
		codexItem + `"message","role":"user","content":[{"type":"input_text","text":$WORDS}]}}` + "\n" + codexEvent + `"user_message","message":$WORDS}}` + "\n",
		codexItem + `"reasoning","summary":[],"encrypted_content":"$SIGNATURE"}}` + "\n" + codexEvent + `"agent_message","message":$WORDS}}` + "\n" +
			codexItem + `"message","role":"assistant","content":[{"type":"output_text","text":$WORDS}]}}` + "\n" +
			codexItem + `"custom_tool_call","name":"exec","call_id":"$CALL","input":$COMMAND}}` + "\n" +
			codexEvent + `"exec_command_end","call_id":"$CALL","aggregated_output":$OUTPUT}}` + "\n" +
			codexItem + `"custom_tool_call_output","call_id":"$CALL","output":$OUTPUT}}` + "\n" + codexEvent + `"token_count",` + tokenUsage + "}}\n"},
	{.24, "pi/$PROJECT/$ID.jsonl", `{"type":"session","version":3,"id":"$ID","timestamp":"$TIME","cwd":"$CWD"}` + "\n",
		piMessage + `"user","content":[{"type":"text","text":$WORDS}]}}` + "\n",
		piMessage + `"assistant","model":"m",` + tokenUsage + `,"content":[{"type":"thinking","thinking":$WORDS,"thinkingSignature":"$SIGNATURE"},` +
			`{"type":"toolCall","id":"$CALL","name":"bash","arguments":{"command":$COMMAND}}]}}` + "\n" +
			piMessage + `"toolResult","toolCallId":"$CALL","toolName":"bash","content":[{"type":"text","text":$OUTPUT}]}}` + "\n"},
}

// conversation returns one of about size bytes, and its path.
func (a *author) conversation(size int, rare bool) (name, text string) {
	d, pick := dialects[0], a.Float64()
	for i := 1; pick > d.share && i < len(dialects); i++ {
		d, pick = dialects[i], pick-d.share
	}
	a.quoted, a.when = nil, time.Now().Add(-time.Duration(1+a.IntN(365*24))*time.Hour).UTC()
	project := fmt.Sprint("project", a.IntN(30))
	values := map[string]string{"ID": a.uuid(), "PROJECT": project, "CWD": "/srv/" + project, "DATE": a.when.Format("2006/01/02")}
	fill := func(template string) string {
		return os.Expand(template, func(name string) string {
			switch name {
			case "UUID":
				return a.uuid()
			case "TIME":
				a.when = a.when.Add(time.Duration(a.IntN(3000)) * time.Millisecond)
				return a.when.Format(time.RFC3339Nano)
			}
			return values[name]
		})
	}
	var out strings.Builder
	out.WriteString(fill(d.head))
	for step := 0; out.Len() < size || step < 2; step++ {
		if values["WORDS"] = a.text(40+a.IntN(300), false); rare && step == 1 {
			values["WORDS"] = `"` + rareWord + " " + values["WORDS"][1:]
		}
		if step%12 == 0 {
			out.WriteString(fill(d.prompt))
			continue
		}
		values["CALL"], values["SIGNATURE"] = fmt.Sprintf("call_%016x", a.Uint64()), a.base64(400+a.IntN(600))
		values["COMMAND"], values["OUTPUT"] = a.text(a.IntN(200)+1, false), a.text(2*a.lineSize(), true)
		out.WriteString(fill(d.step))
	}
	return fill(d.path), out.String()
}

// A corpus is agents' transcripts in a plain directory.
type corpus struct {
	dir                string
	bytes, count, rare int
}

// realLength draws a conversation's size as real ones are distributed.
func realLength(a *author) int {
	const spread = 1.3 // of the logarithm
	return int(meanConversation * math.Exp(spread*a.NormFloat64()-spread*spread/2))
}

func writeCorpus(dir string, size int, length func(*author) int) (corpus, error) {
	c, a := corpus{dir: dir}, newAuthor()
	for ; c.bytes < size; c.count++ {
		if c.count%500 == 0 {
			c.rare++
		}
		name, text := a.conversation(min(length(a), size-c.bytes), c.count%500 == 0)
		name, c.bytes = filepath.Join(dir, name), c.bytes+len(text)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return c, err
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			return c, err
		}
	}
	return c, nil
}
