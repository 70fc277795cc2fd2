package main

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// The shares and sizes in this file were measured in two real pi sessions of
// 2,022 lines and 3.3 MB together.

// lineSizes are quantiles of a line's length. The mean is 1,650 bytes.
var lineSizes = []struct{ share, bytes float64 }{
	{0, 94}, {.05, 98}, {.1, 240}, {.2, 341}, {.3, 578}, {.4, 644}, {.5, 734}, {.6, 866}, {.7, 1084},
	{.8, 1489}, {.9, 2692}, {.95, 4509}, {.98, 9234}, {.99, 16922}, {.995, 30310}, {.999, 57556}, {1, 116157},
}

var words = strings.Fields(`const let return if else for await async function this new import export from type
	string number null true false value index result error message options config context session entry buffer
	length width line lines text name path file state event render update create handle parse request response
	cart total price item items order user token cursor editor model tool output input stream signal the a to of`)

// A generator makes the same input on every run.
type generator struct {
	*rand.Rand
	noise *rand.ChaCha8
	ids   int
}

func newGenerator() *generator {
	noise := rand.NewChaCha8([32]byte{})
	return &generator{Rand: rand.New(rand.NewPCG(1, 2)), noise: noise}
}

func (g *generator) chance(p float64) bool { return g.Float64() < p }

// word favours the first words, as real text favours some.
func (g *generator) word() string { return words[g.IntN(1+g.IntN(len(words)))] }

// bytes are as incompressible as a PNG's.
func (g *generator) bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = g.noise.Read(b) // never fails
	return b
}

func (g *generator) base64(n int) string { return base64.StdEncoding.EncodeToString(g.bytes(n)) }

func (g *generator) lineSize() int {
	u, i := g.Float64(), 1
	for lineSizes[i].share < u {
		i++
	}
	lo, hi := lineSizes[i-1], lineSizes[i]
	return int(lo.bytes * math.Pow(hi.bytes/lo.bytes, (u-lo.share)/(hi.share-lo.share)))
}

// code appends source code, escaped for a JSON string, until b is about end
// bytes long. 1,000 bytes of a session have 19 \n, 31 \t, 7 \" and one \\, and
// 4 bytes outside ASCII, which gather in the longer lines.
func (g *generator) code(b []byte, end int) []byte {
	drawing := g.chance(min(.4, float64(end-len(b))/20000))
	for len(b) < end-20 {
		b = append(b, `\t\t\t`[:2*g.IntN(4)]...)
		for range 2 + g.IntN(8) {
			b = append(b, g.word()...)
			b = append(b, "    .(=,"[g.IntN(8)])
		}
		switch n := g.IntN(100); {
		case n < 20:
			b = append(append(append(b, `\"`...), g.word()...), `\");`...)
		case n < 26:
			b = append(b, `/\\s+/`...)
		case n < 34 && drawing:
			b = append(b, "// ─── ✓"...)
		}
		b = append(b, `\n`...)
	}
	return b
}

const stamp = "2026-03-02T09:30:00.000Z"

func header(id string) []byte {
	return fmt.Appendf(nil, `{"type":"session","version":3,"id":"%s","timestamp":"%s","cwd":"/srv/shop"}`+"\n", id, stamp)
}

func (g *generator) begin(b []byte, kind string) []byte {
	g.ids++
	return fmt.Appendf(b, `{"type":"%s","id":"%08x","timestamp":"%s",`, kind, g.ids, stamp)
}

// entry appends a line of a text session. transient is the part of it that
// agentfs drops, and is empty for most lines.
func (g *generator) entry(b []byte) (_ []byte, transient span) {
	size := g.lineSize()
	end := len(b) + size
	switch {
	case size < 150:
		return append(g.begin(b, "thinking_level_change"), `"thinkingLevel":"off"}`+"\n"...), span{}
	case size < 260:
		b = append(g.begin(b, "message"), `"message":{"role":"user","content":[{"type":"text","text":"`...)
		return append(g.code(b, end-6), `"}]}}`+"\n"...), span{}
	case size > 570 && g.chance(.65) && (size < 3000 || g.chance(.5)):
		return g.assistant(b, end)
	}
	b = fmt.Appendf(g.begin(b, "message"),
		`"message":{"role":"toolResult","toolCallId":"call_%016x","toolName":"read","content":[{"type":"text","text":"`, g.Uint64())
	// The measured sessions have no colour, but a tool can return it.
	if g.chance(.005) {
		b = append(b, `\u001b[31mFAIL\u001b[0m `...)
	}
	return append(g.code(b, end-22), `"}],"isError":false}}`+"\n"...), span{}
}

func (g *generator) assistant(b []byte, end int) (_ []byte, transient span) {
	const usage = `}],"api":"anthropic-messages","provider":"mock","model":"m","usage":{"input":3,"output":212,` +
		`"cacheRead":71044,"cacheWrite":655,"totalTokens":71914,"cost":{"input":0.000015,"output":0.0053,` +
		`"cacheRead":0.035522,"cacheWrite":0.00409375,"total":0.04493075}},"stopReason":"toolUse"}}` + "\n"
	end -= len(usage)
	b = append(g.begin(b, "message"), `"message":{"role":"assistant","content":[`...)
	if room := end - len(b); room > 1000 && g.chance(.2) {
		b = g.code(append(b, `{"type":"thinking","thinking":"`...), len(b)+room/3)
		b = fmt.Appendf(b, `","thinkingSignature":"%s"},`, g.base64(min(room/3, 2800)))
	}
	b = fmt.Appendf(b, `{"type":"toolCall","id":"call_%016x","name":"edit","arguments":{"path":"src/%s.ts","newText":"`,
		g.Uint64(), g.word())
	if g.chance(.0064) {
		b = append(g.code(b, (len(b)+end)/2), `"}`...)
		transient.from = len(b)
		b = append(g.code(append(b, `,"partialJson":"{\"newText\":\"`...), end), '"')
		transient.to = len(b)
	} else {
		b = append(g.code(b, end), `"}`...)
	}
	return append(b, usage...), transient
}

// kibLine is an entry of exactly 1 KiB.
func (g *generator) kibLine() []byte {
	const end = `"}]}}` + "\n"
	b := append(g.begin(nil, "message"), `"message":{"role":"user","content":[{"type":"text","text":"`...)
	b = g.code(b, 900)
	return append(append(b, strings.Repeat(".", 1024-len(b)-len(end))...), end...)
}
