package conversation

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// State is all that a Decoder remembers between lines. It can be saved as a checkpoint.
type State struct {
	Facts
	HasHeader, InTurns bool
	// Seen are the hashes of ids that must not be shown again. It is only appended to.
	Seen []uint64
	// LastID is the hash of the latest entry's id, or 0 if that is not known.
	LastID uint64
	Model  string
	// Last is the kind of the latest part, and Speaker is whose Reply it belongs to.
	Last    Kind
	Speaker string
	// CommandWords are those of the latest slash command, until the model answers it.
	CommandWords string
	Codex        codexState
	Usage        usageState
}

// Decoder turns lines into events.
type Decoder struct {
	State
	Format *Format
	// Path is the transcript's, of which only the last few elements count.
	Path string
	// SkipCopied leaves out the turns that a fork has copied from its parent.
	SkipCopied bool
	Emit       func(Event)

	repeats repeats
	hasTurn bool
	seen    map[uint64]struct{} // indexes Seen
	record  string              // the one being decoded
	when    time.Time           // its time
}

// Decode passes a line's events to Emit, and reports whether any of it is no record.
func (d *Decoder) Decode(l Line) (damaged bool) {
	damaged = l.records(func(record string) {
		r := parseObject(record)
		d.record, d.when = record, r.time()
		if d.isRepeat(r, record) {
			d.first(r.str("uuid")) // for after a checkpoint, since Claude Code may write it once more
			d.LastID = 0
			return
		}
		d.Format.decode(d, r)
		d.countTokens(r)
		d.Emit(Event{Kind: End})
	})
	if damaged {
		d.LastID = 0
	}
	return damaged
}

// Hash stands in for an id, which may be of any length. Only "" gives 0.
func Hash(id string) uint64 {
	if id == "" {
		return 0
	}
	return xxhash.Sum64String(id) | 1
}

// first reports whether this is the first time that it is asked about an id.
func (d *Decoder) first(id string) bool {
	if d.seen == nil {
		d.seen = make(map[uint64]struct{}, len(d.Seen))
		for _, hash := range d.Seen {
			d.seen[hash] = struct{}{}
		}
	}
	hash := Hash(id)
	if _, seen := d.seen[hash]; seen || id == "" {
		return !seen
	}
	d.seen[hash], d.Seen = struct{}{}, append(d.Seen, hash)
	return true
}

// start begins a part of the conversation.
func (d *Decoder) start(e Event) {
	e.Time, d.InTurns = d.when, true
	if e.Kind != Result {
		d.Speaker = ""
	}
	if e.Kind == Reply {
		d.title(FirstPrompt, d.CommandWords)
		d.CommandWords = ""
	}
	if e.Kind == Reply || e.CallID != "" {
		d.countTurn()
	}
	d.Last = e.Kind
	d.Emit(e)
}

// countTurn notes that the current record is a turn, unlike a title or a setting.
func (d *Decoder) countTurn() { d.LastTurn, d.hasTurn = cmp.Or(d.when, d.LastTurn), true }

// rewound says that the turns before it were taken back. They stay on the page.
func (d *Decoder) rewound() {
	d.Emit(Event{Kind: Section, Name: "Branch"})
	d.note("The conversation goes back to before an earlier prompt")
}

const (
	mainAgent = "Assistant"
	subagent  = "Subagent"
)

// replied adds to a reply, for agents that spread one over many records. A run of
// calls and results stays under one heading, and words after a result get the next.
func (d *Decoder) replied(speaker string, e Event) {
	if e.Kind != Call && e.Kind != Image && strings.TrimSpace(e.Text) == "" {
		return
	}
	if d.Speaker != speaker || d.Last == Result && e.Kind != Call {
		d.start(Event{Kind: Reply, Name: d.Model, Text: speaker})
		d.Speaker = speaker
	}
	d.countTurn()
	d.Emit(e)
}

func (d *Decoder) useModel(name string) {
	if name != "" && name != d.Model {
		d.Model = strings.Clone(name)
		d.Emit(Event{Kind: Model, Name: name})
	}
}

func (d *Decoder) title(rank Rank, text string) {
	if text != "" {
		d.Emit(Event{Kind: Title, Rank: rank, Text: text})
	}
}

func (d *Decoder) section(heading, detail, text string) {
	d.start(Event{Kind: Section, Name: heading, Text: detail})
	d.written(text)
}

func (d *Decoder) written(text string) { d.Emit(Event{Kind: Written, Text: text}) }
func (d *Decoder) output(text string)  { d.Emit(Event{Kind: Code, Text: text}) }
func (d *Decoder) note(text string)    { d.Emit(Event{Kind: Note, Name: text}) }

// event notes something that has happened between the turns.
func (d *Decoder) event(what, value string) {
	d.Emit(Event{Kind: Note, Name: what, Text: value, Time: d.when})
}

// failure says that something went wrong, and why.
func (d *Decoder) failure(what, cause string) {
	const longestRemark = 400
	if len(cause) > longestRemark || strings.Contains(cause, "\n") {
		d.note(what)
		d.output(cause)
	} else {
		d.Emit(Event{Kind: Remark, Name: what, Text: cause})
	}
}

// unknown notes the first record of a type that is not known, unless it is one of silent.
func (d *Decoder) unknown(kind string, silent ...string) {
	kind = cmp.Or(kind, "no type")
	if !slices.Contains(silent, kind) && d.first("type "+kind) {
		d.event("Entry", kind)
	}
}

func (d *Decoder) unknownBlock(b object) {
	d.Emit(Event{Kind: Note, Name: "Content", Text: cmp.Or(b.str("type"), "no type")})
}

// image takes a block in any of the shapes that the models' APIs have.
func (d *Decoder) image(b object) {
	for _, wrapper := range []string{"source", "image_url", "inlineData"} {
		if inner := b.object(wrapper); inner != nil {
			b = inner
		}
	}
	e := Event{Kind: Image, Name: b.str("mimeType", "media_type")}
	for _, key := range []string{"data", "result", "image_url", "url"} {
		e.Value = b.get(key)
		if e.Value.Str != "" {
			break
		}
	}
	d.Emit(e)
}

// spill links the file that a result names in a directory called dir, which is at
// the path from.
func (d *Decoder) spill(text, dir, from string) {
	_, rest, found := strings.Cut(text, "/"+dir+"/")
	if end := strings.IndexAny(rest, " \n\r\"'<>()"); end >= 0 {
		rest = rest[:end]
	}
	rest = strings.TrimRight(rest, ".,")
	if found && rest != "" && !strings.Contains(rest, "..") && len(rest) < 512 {
		d.Emit(Event{Kind: Spill, Text: path.Join(from, dir, rest)})
	}
}

// longestFact bounds what is kept of an id, a directory or a title.
const longestFact = 4096

// learn sets a fact that is not known yet. The copy lets go of the line.
func learn(fact *string, value string) {
	if *fact == "" {
		*fact = strings.Clone(strings.ToValidUTF8(value[:min(len(value), longestFact)], "\ufffd"))
	}
}

// moveTo makes cwd the working directory, unless it is "".
func (d *Decoder) moveTo(cwd string) {
	if cwd != "" && cwd != d.Cwd {
		d.Cwd = ""
		learn(&d.Cwd, cwd)
	}
}

func (d *Decoder) learnStart(t time.Time) {
	if d.Started.IsZero() {
		d.Started = t
	}
}

// blocks calls each for a string, as a block of text, or for each block of a list.
func blocks(content gjson.Result, each func(kind string, b object)) {
	elements(content, func(v gjson.Result) {
		if b := objectOf(v); v.IsObject() {
			each(b.str("type"), b)
		} else {
			each("text", object{{"text", gjson.Result{Type: gjson.String, Str: v.String()}}})
		}
	})
}
