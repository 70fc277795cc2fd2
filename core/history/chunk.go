package history

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5"

	"agentfs/core/conversation"
	"agentfs/core/internal/cache"
)

// View is one of the two forms of a page. Both are rendered in one pass.
type View int

const (
	// Full is the page in history/.
	Full View = iota
	// Chat is the page in chat/: prompts and replies, and a line for each tool call.
	Chat

	views = 2
)

// Role says who wrote a piece of a page's text.
type Role uint8

// The roles. NoRole covers notes, and what the agent has injected.
const (
	NoRole Role = iota
	ToolRole
	AssistantRole
	UserRole
	// headingRole is never searched, or every page would match "user" and "UTC".
	headingRole

	roleBits = 3
)

func (r Role) String() string { return [...]string{"", "tool", "assistant", "user", "heading"}[r] }

// output is one view's text of the chunk that is being rendered.
type output struct {
	text []byte
	// runs has a little-endian uint32 for each change of role: the index in text, and in
	// the low roleBits the new role.
	runs []byte
	role Role
}

func (o *output) write(role Role, separator, text string) {
	if role != o.role {
		o.role = role
		o.runs = binary.LittleEndian.AppendUint32(o.runs, uint32(len(o.text))<<roleBits|uint32(role))
	}
	o.text = append(append(o.text, separator...), text...)
}

// chunkFacts are what a chunk's records say besides their text. They are stored with the
// chunk, since every search decodes the index and few need them.
type chunkFacts struct {
	Usage []conversation.Usage
	// Edits has a file's path for each call that edits it, and FailedEdits for each such
	// call whose result is an error.
	Edits, FailedEdits []string
}

// chunk is the rendering of some whole lines of a transcript. Its blob has a part for
// each view, with the text followed by the runs of roles, one with its facts,
// and one that may have a checkpoint: the renderer's position after it.
type chunk struct {
	Blob cache.Blob
	Size [views]int
	End  [views]int64 // in the body
	// EndLine is the number of lines in the Full body, up to this chunk's end.
	EndLine int
}

const factsPart, checkpointPart = views, views + 1

// addChunk stores what the renderer has written, if anything, and empties it.
func (l *layout) addChunk(r *renderer, checkpoint []byte, put func(parts ...[]byte) cache.Blob) {
	if len(r.out[Full].text) == 0 && len(r.facts.Usage) == 0 && checkpoint == nil {
		return
	}
	var c chunk
	if len(l.Chunks) > 0 {
		c = l.Chunks[len(l.Chunks)-1]
	}
	c.EndLine += bytes.Count(r.out[Full].text, []byte("\n"))
	var parts [][]byte
	for view, out := range r.out {
		c.Size[view] = len(out.text)
		c.End[view] += int64(len(out.text))
		parts = append(parts, append(out.text, out.runs...))
		r.out[view] = output{text: out.text[:0], runs: out.runs[:0]}
	}
	c.Blob = put(append(parts, encode(r.facts), checkpoint)...)
	l.Chunks, r.facts = append(l.Chunks, c), chunkFacts{}
}

// part returns one part of the chunk's blob, or errLost.
func (c chunk) part(from *cache.Cache, part int, buf *cache.Buffer) ([]byte, error) {
	data, ok := from.Get(c.Blob, part, buf)
	if !ok || part < views && len(data) < c.Size[part] {
		return nil, errLost
	}
	return data, nil
}

// facts returns the facts of all chunks.
func (p *Page) facts(ctx context.Context) (all chunkFacts, err error) {
	var buf cache.Buffer
	err = p.retryIfLost(func() (*layout, error) {
		all = chunkFacts{}
		body, err := p.update(ctx, p.Conversation(), nil)
		if err != nil {
			return nil, err
		}
		for _, c := range body.Chunks {
			var facts chunkFacts
			data, err := c.part(p.tree.cache, factsPart, &buf)
			if err != nil || msgpack.Unmarshal(data, &facts) != nil {
				return body, errLost
			}
			all.Usage = append(all.Usage, facts.Usage...)
			all.Edits = append(all.Edits, facts.Edits...)
			all.FailedEdits = append(all.FailedEdits, facts.FailedEdits...)
		}
		return body, nil
	})
	return all, err
}

// Usage returns the conversation's token events in order, repeats included.
func (p *Page) Usage(ctx context.Context) ([]conversation.Usage, error) {
	facts, err := p.facts(ctx)
	return facts.Usage, err
}

// Edited returns the files that the conversation's tool calls have changed, each once.
// The paths have forward slashes, and are absolute if the working directory is known.
func (p *Page) Edited(ctx context.Context) ([]string, error) {
	facts, err := p.facts(ctx)
	failures := map[string]int{}
	for _, file := range facts.FailedEdits {
		failures[file]++
	}
	var files []string
	for _, file := range facts.Edits {
		failures[file]--
		if failures[file] == -1 { // the first edit that no failure accounts for
			files = append(files, file)
		}
	}
	return files, err
}
