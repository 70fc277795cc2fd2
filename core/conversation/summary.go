package conversation

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// headLimit is how far every line is decoded in search of a first prompt.
	headLimit = 16 << 20
	// tailWindow is how much of a transcript's end is decoded first, in search of its last turn.
	tailWindow = 4 << 10
	maxLeaves  = 64
)

// Summary is what a listing needs to know of one transcript. It costs far less than
// decoding every line, and can be saved and brought up to date after an append.
type Summary struct {
	Facts
	Title     string
	TitleRank Rank
	// Size is that of the text that has been read.
	Size int64
	// Offset is where to go on if the transcript grows, or 0 to start again.
	Offset int64
}

// Read takes in the text from s.Offset to size. It decodes the lines up to the first
// prompt, the last few, and between them only those with one of the format's marks.
func (s *Summary) Read(f *Format, path string, text io.ReaderAt, size int64) error {
	from, inHead := s.Offset, s.Offset == 0
	var leaves []Event // titles that hold only if the record with their ID is in this file
	d := Decoder{Format: f, Path: path, State: State{Facts: s.Facts, HasHeader: !inHead, InTurns: !inHead}}
	d.Emit = func(e Event) {
		if e.Kind == Title && e.ID == "" {
			s.offerTitle(e.Rank, e.Text)
		} else if e.Kind == Title && len(leaves) < maxLeaves {
			leaves = append(leaves, e)
		}
	}
	s.Size = from
	err := EachLine(text, from, size, func(l Line) bool {
		if inHead || slices.ContainsFunc(f.marks, func(mark string) bool { return bytes.Contains(l.Text, []byte(mark)) }) {
			d.Decode(l)
			s.Facts = d.Facts
		}
		s.Size += l.Size
		inHead = inHead && s.Size < headLimit && (s.TitleRank < FirstPrompt || !d.InTurns)
		if !inHead && l.Ended {
			s.Offset = s.Size
		}
		return true
	})
	if err != nil {
		return err
	}
	if f.Normalize != nil {
		s.Offset = 0
	}
	if len(leaves) > 0 && s.TitleRank <= Recap {
		s.Offset = 0 // a later line may be a leaf
		if err := s.findLeaves(leaves, text); err != nil {
			return err
		}
	}
	if inHead {
		return nil
	}
	return s.ReadLastTurn(f, path, text, from, s.Size)
}

// offerTitle keeps the title that counts, by the rules at Rank.
func (s *Summary) offerTitle(rank Rank, text string) {
	replacesEqual := rank > FirstPrompt && rank < Fixed
	text = strings.TrimSpace(text)
	if text != "" && (rank > s.TitleRank || rank == s.TitleRank && replacesEqual) {
		s.Title, s.TitleRank = "", rank
		learn(&s.Title, text)
	}
}

func (s *Summary) findLeaves(leaves []Event, text io.ReaderAt) error {
	return EachLine(text, 0, s.Size, func(l Line) bool {
		id := gjson.GetBytes(l.Text, "uuid").Str
		if i := slices.IndexFunc(leaves, func(e Event) bool { return e.ID == id }); i >= 0 {
			s.offerTitle(Recap, leaves[i].Text)
		}
		return true
	})
}

// ReadLastTurn updates LastTurn and Cwd from the text between two offsets. It decodes
// ever more of the end until it meets a turn.
func (s *Summary) ReadLastTurn(f *Format, path string, text io.ReaderAt, from, to int64) error {
	for window := int64(tailWindow); ; window *= 8 {
		start := max(from, to-window)
		d := Decoder{Format: f, Path: path, State: State{Facts: s.Facts, HasHeader: true, InTurns: true}, Emit: func(Event) {}}
		partLine := start > from
		err := EachLine(text, start, to, func(l Line) bool {
			if !partLine {
				d.Decode(l)
			}
			partLine = false
			return true
		})
		if err != nil {
			return err
		}
		if d.hasTurn || start == from {
			s.LastTurn, s.Cwd = d.LastTurn, d.Cwd
			return nil
		}
	}
}
