// Package persist holds the rules that turn a session's lines into their stored
// form, and finds the blob references in stored lines. It splices byte ranges
// and never encodes a line again, so every byte that no rule touches stays.
package persist

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/internal/extent"
)

// Cut is the whole text of a string that was shortened.
type Cut struct {
	Line int // among the lines given, from 0
	Text []byte
}

// Result is the stored form of some lines. It refers to the input and to the
// Persister's buffers, and is valid until either is used again.
type Result struct {
	Stored []byte
	Cuts   []Cut
	// Shrink is how many bytes fewer the lines have when they are read back.
	Shrink int
	// Intact is how much of the input reads back at the offsets it came at.
	Intact int
}

// Persister applies the rules. It keeps its buffers from call to call; the zero
// value is ready.
type Persister struct {
	scanner scanner
	edits   []edit
	changed []int // for each site, the number of edits made before it
	decoded []byte
	out     []byte
}

// edit replaces a span of the line.
type edit struct {
	span
	text      string
	presented int // the length of text when it is read back
}

// PutFunc stores a blob. It must not keep data.
type PutFunc func(data []byte) (blobstore.Hash, error)

// Lines persists whole lines. The last one needs no LF.
func (p *Persister) Lines(in []byte, put PutFunc) (Result, error) {
	res := Result{Stored: in, Intact: len(in)}
	out, copied, start, number := p.out[:0], 0, 0, 0
	for line := range bytes.Lines(in) {
		if mayChange(line) && p.scanner.scan(line) {
			if err := p.plan(put, &res, number); err != nil {
				return res, err
			}
			for _, e := range p.edits {
				out = append(append(out, in[copied:start+e.start]...), e.text...)
				copied = start + e.end
				if e.len() != e.presented {
					res.Shrink += e.len() - e.presented
					res.Intact = min(res.Intact, start+e.start)
				}
			}
		}
		start, number = start+len(line), number+1
	}
	if copied > 0 {
		p.out = append(out, in[copied:]...)
		res.Stored = p.out
	}
	return res, nil
}

// Trim lets go of the input, and of buffers that an unusual line has made large.
func (p *Persister) Trim() {
	const ordinary = 4 << 20
	p.scanner.line = nil
	if cap(p.out) > ordinary || cap(p.decoded) > ordinary || cap(p.scanner.sites) > ordinary/64 {
		*p = Persister{}
	}
}

// plan turns the scanned line's sites into edits, in the order of the line.
func (p *Persister) plan(put PutFunc, res *Result, number int) error {
	s := &p.scanner
	p.edits, p.changed = p.edits[:0], p.changed[:0]
	for _, st := range s.sites {
		p.changed = append(p.changed, len(p.edits))
		var err error
		switch st.kind {
		case siteDrop:
			p.edits = append(p.edits, edit{span: st.span})
		case siteLong:
			p.cut(st.span, res, number)
		case siteImage:
			err = p.image(st.span, put)
		case siteImageURL:
			if url := s.text(st.span); !bytes.HasPrefix(url, []byte("data:image/")) || !bytes.Contains(url, []byte(";base64,")) {
				p.cut(st.span, res, number)
			} else if extent.Plain(url) { // others stay, so that a blob's size is its size when read
				err = p.store(st.span, url, len(url), put)
			}
		case siteLineCount:
			if len(p.edits) > p.changed[st.first] {
				p.recount(st)
			}
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(p.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	return nil
}

func (p *Persister) image(quoted span, put PutFunc) error {
	text := p.scanner.text(quoted)
	if len(text) < b64.MinLength {
		return nil
	}
	var ok bool
	if p.decoded, ok = b64.Decode(p.decoded, text); !ok {
		return nil
	}
	return p.store(quoted, p.decoded, len(text), put)
}

func (p *Persister) store(quoted span, blob []byte, presented int, put PutFunc) error {
	hash, err := put(blob)
	if err == nil {
		p.edits = append(p.edits, edit{span{quoted.start + 1, quoted.end - 1}, RefPrefix + hash.String(), presented})
	}
	return err
}

func (p *Persister) cut(quoted span, res *Result, number int) {
	inside := span{quoted.start + 1, quoted.end - 1}
	if keep, over := cutPoint(p.scanner.line[inside.start:inside.end]); over {
		p.edits = append(p.edits, edit{span{inside.start + keep, inside.end}, cutSuffix, len(cutSuffix)})
		res.Cuts = append(res.Cuts, Cut{number, p.scanner.text(quoted)})
	}
}

func (p *Persister) recount(st site) {
	quoted := p.scanner.line[st.content.start:st.content.end]
	if keep, over := cutPoint(quoted[1 : len(quoted)-1]); over {
		quoted = slices.Concat(quoted[:1+keep], []byte(cutSuffix+`"`))
	}
	count := strconv.Itoa(bytes.Count(unquote(quoted), []byte("\n")) + 1)
	p.edits = append(p.edits, edit{st.span, count, len(count)})
}
