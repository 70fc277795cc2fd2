package history

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"agentfs/core/conversation"
)

// maxCommand is the most bytes of a command, or of another call's subject, in the Chat view.
const maxCommand = 160

// chatState is what the Chat view remembers between lines.
type chatState struct {
	Speaker string // of the latest heading, if that is a reply's
	InList  bool   // the latest line is a tool call
}

// chatBlock writes Markdown that ends in an LF to the Chat view, after an empty line.
func (r *renderer) chatBlock(role Role, text string) {
	if text != "" && !r.full() {
		r.out[Chat].write(role, "\n", text)
		r.Chat.InList = false
	}
}

// chatHeading starts a part of the Chat view. A speaker's consecutive replies share one heading.
func (r *renderer) chatHeading(e conversation.Event, heading string) {
	speaker := ""
	if e.Kind == conversation.Reply {
		speaker = e.Text
	}
	if speaker == "" || speaker != r.Chat.Speaker {
		r.chatBlock(headingRole, dotted(heading, formatTime(e.Time))+"\n")
	}
	r.Chat.Speaker = speaker
}

// content writes a part's text to the Full view and, for a prompt or a reply, to the Chat view.
func (r *renderer) content(role Role, text string) {
	if r.Part == UserRole || r.Part == AssistantRole {
		r.chatBlock(role, text)
	}
	r.block(role, text)
}

func (r *renderer) chatItem(label, value string) {
	separator := "\n"
	if r.Chat.InList {
		separator = ""
	}
	r.out[Chat].write(ToolRole, separator, strings.TrimSuffix("- "+label+": "+value, ": ")+"\n")
	r.Chat.InList = true
}

// chatCall writes a call as one line, or one for each of its files. It returns the files that it edits.
func (r *renderer) chatCall(e conversation.Event) (edits []string) {
	tool := e.Tool()
	switch tool.Action {
	case conversation.Run:
		r.chatItem(tool.Action.String(), literal(oneLine(tool.Command, maxCommand)))
	case conversation.Other:
		r.chatItem(cmp.Or(inline(strings.ToLower(e.Name)), "tool"), literal(oneLine(subjectOf(e.Value), maxCommand)))
	case conversation.Read, conversation.Edit:
		for _, name := range tool.Paths {
			file := r.absolute(name)
			r.chatItem(tool.Action.String(), inline(r.relative(file)))
			if tool.Action == conversation.Edit {
				edits = append(edits, file)
			}
		}
	}
	r.facts.Edits = append(r.facts.Edits, edits...)
	return edits
}

// failedEdits notes that a call's files were not changed after all. The call's own line
// stays, since a page only grows.
func (r *renderer) failedEdits(files []string) {
	for _, file := range files {
		r.chatItem("not changed", inline(r.relative(file)))
	}
	r.facts.FailedEdits = append(r.facts.FailedEdits, files...)
}

// rooted matches a path, with forward slashes, that does not start at the working directory.
var rooted = regexp.MustCompile(`^(?:[/~]|\w+:/)`)

func forwardSlashes(name string) string { return strings.ReplaceAll(name, `\`, "/") }

// absolute returns a tool's path in one spelling, as a new string.
func (r *renderer) absolute(name string) string {
	const maxPath = 4096
	name = forwardSlashes(strings.Clone(clip(name, maxPath)))
	if rooted.MatchString(name) {
		return name
	}
	return path.Join(forwardSlashes(r.decoder.Cwd), name)
}

// relative returns a file's path from the working directory, if it is in there.
func (r *renderer) relative(file string) string {
	if r.decoder.Cwd == "" {
		return file
	}
	return strings.TrimPrefix(file, path.Clean(forwardSlashes(r.decoder.Cwd))+"/")
}
