// Package conversation knows the agents' transcripts: it turns their records into common
// events, and decides which files are one conversation, its title and its project.
//
// An agent has one file here and one entry in Formats. Its decoder is given the
// records in order, and whatever it must remember between them is in State, so
// that decoding can stop after any line and go on in another process. A Summary is what
// a listing needs of one file, and Group joins those into conversations.
//
// It opens no store. It may import core/agents, core/sessions and the packages below them.
package conversation

import (
	"io"
	"slices"
	"time"

	"agentfs/core/agents"
)

// Format is how one agent writes its transcripts.
type Format struct {
	*agents.Agent
	// SidecarPath, if set, leads from the transcript's directory to a file that says more about it.
	SidecarPath  string
	parseSidecar func(content string) *Sidecar
	// Normalize, if set, must be applied to a whole transcript before it is
	// decoded, because its later lines change earlier ones.
	Normalize func(io.Reader) ([]byte, error)

	// One of marks is in every line that gives a title or a new directory, so that a Summary need not parse the others.
	marks     []string
	recognize func(object) bool
	decode    func(*Decoder, object)
}

// Formats are all that are known. Where two have the same records, the first is recognized.
var Formats = []*Format{Claude, Codex, Gemini, Copilot, Pi, OhMyPi}

// Named returns the format of an agent, or nil.
func Named(agent string) *Format {
	if i := slices.IndexFunc(Formats, func(f *Format) bool { return f.Name == agent }); i >= 0 {
		return Formats[i]
	}
	return nil
}

// A conversation shows what it is within this many lines and bytes.
const (
	recognizeLines = 1000
	recognizeBytes = 16 << 20
)

// Recognize returns the format of a transcript, or nil if it is no conversation.
func Recognize(text io.ReaderAt) (found *Format, err error) {
	lines := 0
	err = EachLine(text, 0, recognizeBytes, func(l Line) bool {
		if lines == 0 && startsGeminiDocument(l, text) {
			found = Gemini
		}
		l.records(func(record string) {
			r := parseObject(record)
			if i := slices.IndexFunc(Formats, func(f *Format) bool { return f.recognize(r) }); i >= 0 && found == nil {
				found = Formats[i]
			}
		})
		lines++
		return found == nil && lines < recognizeLines
	})
	return found, err
}

// Facts are what a transcript says about itself. Any may be missing.
type Facts struct {
	ID string
	// Cwd is the working directory that it last moved to.
	Cwd     string
	Branch  string
	Started time.Time
	// LastTurn is the time of the latest prompt, reply or tool result.
	LastTurn time.Time
	// CwdHash is the SHA-256 in hex of Cwd, for an agent that may give only that.
	CwdHash string
	// Parent is the id of the conversation that this one was forked from or, for a
	// Subagent, was started by.
	Parent   string
	Subagent bool
	// NeedsParent says that the file refers to earlier turns in another, and has no copy of them.
	NeedsParent bool
	// Writer is the agent, where the records tell it from another with the same format.
	Writer string
	// Part is "" for the file that a conversation starts in. Those that continue it sort in order.
	Part string
	// Root is the fingerprint of the first turn, which a fork shares with its parent, and Created
	// the first time in the file. Only Claude Code's have them.
	Root    uint64
	Created time.Time
}
