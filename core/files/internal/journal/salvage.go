package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"regexp"
	"syscall"
	"unicode/utf8"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/store"
)

// Salvage is what a damaged journal still holds, as a sound one in a scratch
// file. Damaged lines are left out whole, so that the rest stays JSON lines.
type Salvage struct {
	// Lines counts those that were recovered. LostAfter has, for each place where
	// lines are missing, the number of lines before it.
	Lines     int64
	LostAfter []int64
	// LostBytes is 0 if it is not known.
	LostBytes int64
	// EditLost says that a damaged record may have overwritten or cut older lines.
	EditLost bool
	// Unverified counts the recovered lines that were decoded from damaged frames. They
	// are valid JSON, and may have wrong characters.
	Unverified int64

	source Journal
	f      *store.File
	blobs  *blobstore.Store

	out  *draft
	size int64 // of what has been drafted
	// line is the unfinished line, which is drafted once it is known to be whole.
	line []linePart
	// skipping says that the unfinished line has lost its start.
	skipping bool
	// suspect says that the unfinished line is kept only if it is valid JSON.
	suspect bool
	// inDamagedFrame is set while text comes from such a frame.
	inDamagedFrame bool
	// damagedText is what damagedFrame decodes to.
	damagedFrame *frame
	damagedText  []byte
}

// linePart is text, a range of a blob, or with neither a hole.
type linePart struct {
	text []byte
	part
}

// NewSalvage reads the journal f, which the caller has locked, after rewriting
// the blocks that its parity can rebuild. mode stands in for a lost one.
func NewSalvage(f, scratch *store.File, blobs *blobstore.Store, mode uint32) (*Salvage, error) {
	stamp, err := f.Stamp()
	if err != nil {
		return nil, err
	}
	s := &Salvage{f: f, blobs: blobs, out: &draft{f: scratch, salt: rand.Uint64(), records: []storedRecord{{at: firstRecord}}}}
	j := &s.source
	j.salvaging, j.stored = true, stamp.Size
	if err := j.restoreFromParity(f, mode, f.WriteAllAt); err != nil {
		return nil, err
	}
	if err := j.follow(f); err != nil {
		return nil, err
	}
	s.EditLost = j.damage != nil && j.last.Flags&flagPatched != 0
	if err := s.copyPieces(); err != nil {
		return nil, err
	}
	if err := s.copyPlainAppends(); err != nil {
		return nil, err
	}
	s.endLine()
	if !j.endLost {
		s.LostBytes = max(0, j.last.Size-s.size)
	}
	head, _, err := s.out.seal(s.size)
	if err != nil {
		return nil, err
	}
	return s, scratch.WriteAllAt(head.encode(), 0)
}

// Compressed reports whether the damaged file had compressed text.
func (s *Salvage) Compressed() bool { return s.source.head.Flags&headCompressed != 0 }

// Install makes the damaged file show what was recovered, whole or not at all.
func (s *Salvage) Install() error {
	var recovered Journal
	if err := recovered.Refresh(s.out.f, nil); err != nil {
		return err
	}
	s.source.damage = ErrStartLost // so that nothing of it is overwritten before the switch
	return s.source.install(s.f, recovered.list(s.out.f).layOut, 0, s.f.Sync)
}

func (s *Salvage) copyPieces() (err error) {
	j := &s.source
	var end int64
	var copied *gap
	for p := range j.pieces {
		s.add(linePart{part: part{hole: p.off - end}})
		switch end = p.off + p.length; {
		case p.lost != nil && p.lost != copied:
			copied, err = p.lost, s.copyGap(p.lost)
		case p.blob != nil:
			s.add(linePart{part: part{shown: p.length, skip: p.from, blobSize: p.blob.Size, hash: p.blob.Hash}})
		case p.lost == nil:
			err = s.copyText(p.from, p.from+p.length)
		}
		if err != nil {
			return err
		}
	}
	s.add(linePart{part: part{hole: j.last.Size - end}})
	return nil
}

// copyPlainAppends keeps the lines that follow the last record of a file whose start was
// overwritten with noise. It passed for an ordinary file, so appends went there.
func (s *Salvage) copyPlainAppends() error {
	j := &s.source
	if isJournal, err := Is(s.f, func() bool { return true }); isJournal || err != nil || j.endLost {
		return err
	}
	return s.copyText(j.last.textEnd(), max(j.stored, j.last.textEnd()))
}

func (s *Salvage) copyText(from, to int64) error {
	pack := s.source.pack
	buf := make([]byte, min(decodeStep, to-from))
	for from < to {
		stop := to
		if from < 0 {
			stop = min(to, pack.frameEnd(from))
		}
		text := buf[:min(decodeStep, stop-from)]
		if _, err := (textSource{s.f, pack}).ReadAt(text, from); from < 0 && errors.Is(err, syscall.EIO) {
			s.copyDamagedFrame(from+pack.textSize(), stop+pack.textSize())
			from = stop
			continue
		} else if err != nil {
			return err
		}
		s.text(text)
		from += int64(len(text))
	}
	return nil
}

// copyDamagedFrame takes a range of the compressed text, which lies in one damaged frame,
// as far as that frame decodes.
func (s *Salvage) copyDamagedFrame(from, to int64) {
	pack := s.source.pack
	fr := &pack.frames[pack.frameAt(from)]
	if s.damagedFrame != fr {
		stored := make([]byte, fr.size)
		_, _ = ZeroFilled{s.f}.ReadAt(stored, fr.at) // what is missing does not decode
		s.damagedFrame, s.damagedText = fr, decodeUntilError(stored)
	}
	decoded := int64(len(s.damagedText))
	from, to = from-fr.textAt, to-fr.textAt
	s.inDamagedFrame = true
	s.text(s.damagedText[min(from, decoded):min(to, decoded)])
	s.inDamagedFrame = false
	if to > decoded {
		s.lose()
	}
	if to == fr.textSize && s.skipping { // most frames end after a line, so the next may be whole
		s.skipping, s.suspect = false, true
	}
}

// recordLine matches what is left of a header or a record between two LFs.
var recordLine = regexp.MustCompile(`^#[A-Za-z0-9+/]{42}([A-Za-z0-9+/]{56})?\n$`)

// copyGap takes from the stored bytes of unreadable records what are whole lines.
func (s *Salvage) copyGap(g *gap) error {
	from := g.from
	if !g.first && from >= s.source.stored { // only a last record without text is lost
		return nil
	}
	if g.first && (s.source.saltLost || s.source.head.Flags&headCompressed != 0) {
		end, err := s.copyFrames(g.to)
		if err != nil {
			return err
		}
		if from = max(from, end); end > 0 && g.from == g.to { // only the table was lost
			return nil
		} else if end > 0 || s.source.head.Flags&headCompressed != 0 {
			s.lose()
		}
	}
	// A line is held back, since one that a record follows is cut short by it.
	var held []byte
	for lines := bufio.NewReader(io.NewSectionReader(s.f, from, max(0, g.to-from))); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if recordLine.Match(line) {
			s.lose()
			held = nil
			continue
		}
		s.text(held)
		if held = line; bytes.IndexByte(line, 0) >= 0 || !utf8.Valid(line) {
			s.lose()
			s.skipping, held = err != nil, nil
		}
		if err != nil {
			break
		}
	}
	// The blob that went with this text is unknown. The last record may have had none.
	s.text(held)
	if g.to < s.source.stored || len(s.line) > 0 {
		s.lose()
	}
	return nil
}

var blobReference = regexp.MustCompile(blobstore.RefPrefix + `[0-9a-f]{64}`)

// copyFrames finds the frames up to a stored offset without their table, and
// returns where the last whole one ends.
func (s *Salvage) copyFrames(to int64) (end int64, err error) {
	err = scanFrames(s.f, to, func(fr frame, text []byte, whole bool) error {
		if fr.at != max(end, firstRecord) {
			s.lose()
			s.skipping, s.suspect = false, true
		}
		s.inDamagedFrame = !whole
		s.textWithReferences(text)
		s.inDamagedFrame = false
		if whole {
			end = fr.at + fr.size
		} else {
			s.lose()
		}
		return nil
	})
	return end, err
}

// textWithReferences takes each reference to a blob that exists for all of that blob.
func (s *Salvage) textWithReferences(text []byte) {
	done := 0
	for _, at := range blobReference.FindAllIndex(text, -1) {
		h, _ := blobstore.ParseHash(text[at[1]-2*len(blobstore.Hash{}) : at[1]])
		if info, err := s.blobs.Stat(h); err == nil {
			s.text(text[done:at[0]])
			s.add(linePart{part: part{shown: b64.EncodedLen(info.Size()), blobSize: info.Size(), hash: h}})
			done = at[1]
		}
	}
	s.text(text[done:])
}

func (s *Salvage) text(text []byte) {
	for line := range bytes.Lines(text) {
		s.add(linePart{text: bytes.Clone(line)})
		if line[len(line)-1] == '\n' && s.endLine() {
			s.Lines++
		}
	}
}

func (s *Salvage) add(p linePart) {
	if !s.skipping && (len(p.text) > 0 || p.shown > 0 || p.hole > 0) {
		s.line = append(s.line, p)
		s.suspect = s.suspect || s.inDamagedFrame
	}
}

// endLine drafts the line that has been collected, and reports whether it was kept.
func (s *Salvage) endLine() (kept bool) {
	if s.suspect && len(s.line) > 0 && !s.lineIsJSON() {
		s.lose()
	}
	for _, p := range s.line {
		s.out.text(p.text, s.size)
		if p.shown > 0 {
			s.out.blob(p.hash, p.blobSize, p.skip, p.shown, s.size)
		}
		s.size += int64(len(p.text)) + p.shown + p.hole
	}
	kept = len(s.line) > 0
	if kept && s.inDamagedFrame {
		s.Unverified++
	}
	s.line, s.skipping, s.suspect = s.line[:0], false, false
	return kept
}

func (s *Salvage) lineIsJSON() bool {
	var text []byte
	for _, p := range s.line {
		text = append(text, p.text...)
	}
	return json.Valid(text) && utf8.Valid(text)
}

// lose drops the unfinished line, and what follows up to the next LF.
func (s *Salvage) lose() {
	s.line, s.skipping = s.line[:0], true
	if n := len(s.LostAfter); n == 0 || s.LostAfter[n-1] != s.Lines {
		s.LostAfter = append(s.LostAfter, s.Lines)
	}
}
