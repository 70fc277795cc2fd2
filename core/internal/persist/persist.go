package persist

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strconv"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/internal/extent"
)

// What makes a string under image_url a data URL.
const (
	urlPrefix = "data:image/"
	urlMarker = ";base64,"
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
	decoded []byte
	out     []byte
}

// edit replaces a span of the line with text or, if it has a blob, with the
// reference to that.
type edit struct {
	span
	text      string
	blob      []byte
	presented int // the length of the replacement when it is read back
}

// Lines persists whole lines. The last one needs no LF. put stores a blob, and must
// not keep data.
func (p *Persister) Lines(in []byte, put func(data []byte) (blobstore.Hash, error)) (Result, error) {
	res := Result{Stored: in, Intact: len(in)}
	s := &p.scanner
	out, copied, start, number := p.out[:0], 0, 0, 0
	for line := range bytes.Lines(in) {
		if mayChange(line) && s.scan(line, persisting) {
			p.settleCounts()
			s.sortSites()
			if len(s.sites) >= manySites {
				out = slices.Grow(out, len(in)-copied+p.mostGrowth())
			}
			for _, st := range s.sites {
				e, ok := p.decide(st)
				if !ok {
					continue
				}
				at := start + int(e.start)
				out, copied = append(append(out, in[copied:at]...), e.text...), at+e.len()
				if e.blob != nil {
					hash, err := put(e.blob)
					if err != nil {
						return res, err
					}
					out = hex.AppendEncode(append(out, blobstore.RefPrefix...), hash[:])
				} else if e.text == cutSuffix {
					res.Cuts = append(res.Cuts, Cut{number, s.text(st.span)})
				}
				if e.len() != e.presented {
					res.Shrink += e.len() - e.presented
					res.Intact = min(res.Intact, at)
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

// settleCounts removes the lineCount sites of objects in which nothing changes.
// It relies on the scanner's order, where such a site follows all in its object.
func (p *Persister) settleCounts() {
	s := &p.scanner
	if !slices.ContainsFunc(s.sites, func(st site) bool { return st.kind == siteLineCount }) {
		return
	}
	kept, lastChange := s.sites[:0], int32(-1)
	for _, st := range s.sites {
		if st.kind == siteLineCount {
			if lastChange > st.object {
				kept = append(kept, st)
			}
		} else if _, ok := p.decide(st); ok {
			kept, lastChange = append(kept, st), max(lastChange, st.start)
		}
	}
	s.sites = kept
}

// mostGrowth is what references can add to the line: a short URL is shorter.
func (p *Persister) mostGrowth() (n int) {
	for _, st := range p.scanner.sites {
		if st.kind == siteImageURL {
			n += max(0, blobstore.RefLength-st.inside().len())
		}
	}
	return n
}

// decide returns the edit that the rules make at a site, valid until the next
// call. Edits are never collected, as that would take more memory than the line.
func (p *Persister) decide(st site) (e edit, ok bool) {
	s := &p.scanner
	switch st.kind {
	case siteDrop:
		return edit{span: st.span}, true
	case siteLineCount:
		count := strconv.Itoa(storedLines(s.bytes(st.content)))
		return edit{span: st.span, text: count, presented: len(count)}, true
	case siteImage:
		text := s.text(st.span)
		if len(text) >= b64.MinLength {
			p.decoded, ok = b64.Decode(p.decoded, text)
		}
		return edit{span: st.inside(), blob: p.decoded, presented: len(text)}, ok
	case siteImageURL:
		if url := s.text(st.span); bytes.HasPrefix(url, []byte(urlPrefix)) && bytes.Contains(url, []byte(urlMarker)) {
			// One that needs escapes stays, so that a blob's size is its size when read.
			return edit{span: st.inside(), blob: url, presented: len(url)}, extent.Plain(url)
		}
	}
	rest := st.inside()
	keep, over := cutPoint(s.bytes(rest))
	if over && isImage(s.text(st.span), st.kind == siteLongImage) {
		return e, false
	}
	rest.start += int32(keep)
	return edit{span: rest, text: cutSuffix, presented: len(cutSuffix)}, over
}

// storedLines counts the lines that a JSON string has once it is persisted.
func storedLines(quoted []byte) int {
	if keep, over := cutPoint(quoted[1 : len(quoted)-1]); over && !isImage(unquote(quoted), false) {
		quoted = slices.Concat(quoted[:1+keep], []byte(cutSuffix+`"`))
	}
	return bytes.Count(unquote(quoted), []byte("\n")) + 1
}
