package conversation

import (
	"github.com/cespare/xxhash/v2"

	"agentfs/core/agents"
)

// repeats finds the records that a Decoder has already met in another file: in the parent
// of a fork, or in another copy of the conversation. It is not part of a checkpoint.
type repeats struct {
	// firstFile has, by a record's fingerprint, the number of the first file that had it.
	// It is nil if only one file is read.
	firstFile map[uint64]int
	file      int
	// emit is the Decoder's own Emit, while NextFile has wrapped it.
	emit func(Event)
}

// inParent is the file number of a fork's parent.
const inParent = -1

// ReadSeveralFiles must be called before the first line, if NextFile will be.
func (d *Decoder) ReadSeveralFiles() {
	if d.repeats.firstFile == nil {
		d.repeats.firstFile = map[uint64]int{}
	}
}

// SkipRecordsOf leaves out the records of a line of a fork's parent, wherever the fork repeats them.
func (d *Decoder) SkipRecordsOf(l Line) {
	d.ReadSeveralFiles()
	l.records(func(record string) {
		d.repeats.firstFile[d.fingerprint(parseObject(record), record)] = inParent
	})
}

// NextFile says that the following lines come from the conversation's next file. Of a
// copy, only the turns that no earlier file had are emitted, under a heading.
func (d *Decoder) NextFile(f File) {
	if d.repeats.emit == nil {
		d.repeats.emit = d.Emit
	}
	emit := d.repeats.emit
	d.Emit, d.Path = emit, f.Path
	d.repeats.file++
	d.Speaker, d.LastID, d.Seen, d.seen, d.Codex.PromptOpen = "", 0, nil, nil, false
	if !f.Copy {
		d.rewound()
		return
	}
	d.Emit = func(e Event) {
		if e.Kind <= Result {
			d.Emit = emit
			emit(Event{Kind: Section, Name: "Branch"})
			d.note("Only another copy of the transcript has the following turns")
		}
		if e.Kind <= Result || e.Kind == Spent {
			emit(e)
		}
	}
}

// isRepeat reports whether an earlier file had this record.
func (d *Decoder) isRepeat(r object, record string) bool {
	if d.repeats.firstFile == nil {
		return false
	}
	fingerprint := d.fingerprint(r, record)
	file, known := d.repeats.firstFile[fingerprint]
	if !known {
		d.repeats.firstFile[fingerprint] = d.repeats.file
	}
	return fingerprint != 0 && known && file != d.repeats.file
}

// fingerprint is the same for a record in every file that has it, or 0 for one that is
// never left out. An id alone is not enough, since nothing may be hidden if it is reused.
func (d *Decoder) fingerprint(r object, record string) uint64 {
	switch {
	case d.Format.Agent == agents.Claude && r.str("uuid") == "": // a title, or bookkeeping
		return 0
	case d.Format.Agent == agents.Claude: // a fork or a move rewrites the other members
		record = r.str("uuid") + r.str("timestamp") + r.object("message").get("content").Raw
	case d.Format.Agent == agents.Gemini && r.str("id") != "": // a message gains its tool calls later
		record = r.str("id") + r.str("timestamp") + joinedText(r.get("content"))
	}
	return hashWithoutBase64(record)
}

// hashWithoutBase64 skips long runs of base64, since one copy may have a blob's reference
// where another has the image.
func hashWithoutBase64(text string) uint64 {
	const shortestRun = len("blob:sha256:") + 64
	hash, hashed, runStart := xxhash.New(), 0, 0
	for i := range len(text) {
		if c := text[i]; InBase64[c] || c == ':' || c == '=' {
			continue
		}
		if i-runStart >= shortestRun {
			_, _ = hash.WriteString(text[hashed:runStart]) // never fails
			hashed = i
		}
		runStart = i + 1
	}
	_, _ = hash.WriteString(text[hashed:])
	return hash.Sum64() | 1
}
