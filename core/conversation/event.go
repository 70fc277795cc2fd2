package conversation

import (
	"time"

	"github.com/tidwall/gjson"
)

// Kind says what an Event is, and so which of its fields count.
type Kind uint8

// These start a part of the conversation, and have a Time and perhaps an ID.
const (
	// Prompt is the user's turn. Name says what they did, unless they typed a message.
	Prompt Kind = iota
	// Task is what a subagent was told by its parent.
	Task
	// Reply is the turn of the model in Name. Text is its speaker, unless that is the main agent.
	Reply
	// Section is by neither side, such as a compaction. Name is its heading, and Text a detail.
	Section
	// Result is what the tool Name gave for CallID. Name may be left to the Call.
	Result
	// Attachment is the file Name, within a prompt.
	Attachment
)

// These are the content of the part before them.
const (
	// Typed is Text from the user, Written is Markdown, and Thinking is a model's.
	Typed Kind = iota + Attachment + 1
	Written
	Thinking
	// Code is Text to be shown as it is, in the language Name if that is known.
	Code
	// Call is of the tool Name, with the arguments Value.
	Call
	// Image has the media type Name. Value is a string: base64, a blob's reference or a URL.
	Image
	// Note is a remark, Name, about the value Text. Both may come from the transcript.
	Note
	// Remark is a Note whose Text is a detail rather than a value.
	Remark
	// Spill is a tool's whole output, at the path Text from the transcript's directory.
	Spill
	// Artifact is the artifact:// URL Text.
	Artifact
	// End follows the events of each record.
	End
)

// These say something about the whole conversation, and are not shown in place.
const (
	// Title is the name Text, of some Rank. One with an ID holds only if the
	// transcript has the record with that id.
	Title Kind = iota + End + 1
	// Model says that Name is used.
	Model
	// Effort is the level of thinking, Name, at the start.
	Effort
	// Spent is the Usage of one response. It may be repeated.
	Spent
)

// Rank orders the titles of one conversation. The highest counts.
type Rank uint8

// The first Command, FirstPrompt and Fixed title counts, and the last of the others.
const (
	// Command is a slash command, or a prompt without words.
	Command Rank = iota + 1
	FirstPrompt
	// Recap is a summary that Claude Code made before it generated titles.
	Recap
	Generated
	Chosen
	// Fixed is oh-my-pi's title line, which no later record overrides.
	Fixed
)

// Event is one step of a conversation, the same for every agent.
type Event struct {
	Kind       Kind
	Name, Text string
	Time       time.Time
	ID, CallID string
	Value      gjson.Result
	Failed     bool
	Rank       Rank
	Usage      *Usage
}
