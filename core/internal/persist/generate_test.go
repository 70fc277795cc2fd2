package persist

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes random lines that are dense in what the rules look at.
type generator struct {
	*rand.Rand
	long int // how many more strings may be near the limit
}

func newGenerator(seed uint64, long int) *generator {
	return &generator{rand.New(rand.NewPCG(seed, 0)), long}
}

func (g *generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g *generator) space() string { return g.pick("", "", "", "", "", " ", "\t", " \r ") }

// quote sometimes spells ASCII text with escapes.
func (g *generator) quote(text string) string {
	switch at := g.IntN(len(text) + 1); g.IntN(10) {
	case 0:
		text = strings.ReplaceAll(text, "/", `\/`)
	case 1:
		if at < len(text) && !strings.Contains(text, `\`) {
			text = text[:at] + fmt.Sprintf(g.pick(`\u%04x`, `\u%04X`), text[at]) + text[at+1:]
		}
	}
	return `"` + text + `"`
}

func (g *generator) takeLong() bool {
	if g.long == 0 || g.IntN(3) > 0 {
		return false
	}
	g.long--
	return true
}

func (g *generator) base64() string {
	data := make([]byte, 763+g.IntN(12)) // 1,020 to 1,032 characters
	if g.takeLong() {
		data = make([]byte, 375_001)
	}
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	text := base64.StdEncoding.EncodeToString(data)
	switch g.IntN(14) {
	case 0:
		return strings.TrimRight(text, "=")
	case 1:
		return base64.URLEncoding.EncodeToString(data)
	case 2:
		return text[:76] + `\r\n` + text[76:152] + `\r\n` + text[152:]
	case 3:
		return text[:len(text)-4] + "AB==" // stray bits
	case 4:
		return "AA==" + text
	case 5:
		return "blob:sha256:" + g.pick("", "short", strings.Repeat("0", 64))
	}
	return text
}

func (g *generator) text() string {
	var b strings.Builder
	characters := g.IntN(4)
	if g.takeLong() { // so that the cut, and sometimes the limit, fall among them
		b.WriteString(strings.Repeat("x", 499_940))
		characters = 30 + g.IntN(40)
	}
	for range characters {
		b.WriteString(g.pick("a", "é", "😀", `\ud83d\ude00`, `\ud83d`, `\uDE00`, `\n`, `\u000a`, `\\`, `\"`, `\/`, "\u2028", "\xff", ":", `n`))
	}
	return `"` + b.String() + `"`
}

func (g *generator) join(open, closer string, parts []string) string {
	for i := range parts {
		parts[i] = g.space() + parts[i] + g.space()
	}
	return open + strings.Join(parts, ",") + g.space() + closer
}

func (g *generator) array(depth int) string {
	parts := make([]string, g.IntN(4))
	for i := range parts {
		parts[i] = g.value(depth - 1)
	}
	return g.join("[", "]", parts)
}

func (g *generator) value(depth int) string {
	switch n := g.IntN(10); {
	case depth > 0 && n < 7:
		return g.object(depth)
	case depth > 0 && n < 8:
		return g.array(depth)
	case n%2 == 0:
		return g.text()
	}
	return g.pick("null", "true", "false", "-0", "1.50", "1E+400", "12345678901234567890", "{}", "[]")
}

func (g *generator) object(depth int) string {
	var parts []string
	add := func(key, value string) {
		if g.IntN(12) == 0 {
			value = g.value(depth - 1)
		}
		parts = append(parts, g.quote(key)+g.space()+":"+g.space()+value)
	}
	for range g.IntN(5) {
		switch g.IntN(12) {
		case 0, 1:
			add(g.pick("partialJson", "jsonlEvents"), g.value(depth-1))
		case 2, 3:
			add(g.pick("content", "images", "frames", "other"), g.array(depth))
		case 4:
			add("type", g.quote(g.pick("image", "image", "Image")))
			add("data", g.quote(g.base64()))
		case 5:
			add("mimeType", g.quote(g.pick("image/png", "IMAGE/Gif", "text/plain", "image")))
			add("data", g.quote(g.base64()))
		case 6:
			add("type", g.quote(g.pick("image_generation_call", "image_generation_call", "message")))
			add("result", g.quote(g.base64()))
		case 7:
			start := g.pick("data:image/png;base64,", "data:image/;base64,", "data:image/png,", "data:text/plain;base64,", `data:image/a\"b;base64,`, "")
			add("image_url", g.quote(start+g.pick("", g.base64())))
		case 8:
			add("content", g.text())
			add("lineCount", g.pick("0", "77", "-1.5e3"))
		case 9:
			kind, proof, _ := strings.Cut(g.pick("thinking thinkingSignature", "text textSignature", "toolCall thoughtSignature",
				"redactedThinking data", "reasoning encrypted_content", "anthropicServerTool a", "anthropicCompaction a",
				"text thinkingSignature", "other textSignature", "other thoughtSignature"), " ")
			add("type", g.quote(kind))
			add(proof, g.text())
		default:
			add(g.pick("a", "", "anthropicCompaction", "partialjson", `x\"partialJson`, `data\\`, `\ud800`), g.value(depth-1))
		}
	}
	g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return g.join("{", "}", parts)
}

func (g *generator) line() string {
	line := g.pick("", "", "", "\ufeff") + g.space() + g.value(3)
	if g.IntN(15) == 0 {
		line = line[:g.IntN(len(line))] + g.pick("", "\x00\x00")
	}
	return line + g.pick("\n", "\n", "\r\n")
}
