package conversation

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// settingsCommands configure or query an agent. They ask the model for nothing, so they
// are never a title, and do not count as a conversation's last turn.
var settingsCommands = strings.Fields(`add-dir agents approvals auth branch cd clear color compact compress config
	context copy cost doctor effort exit export fast fork help hooks ide login logout mcp memory model name new
	output-style permissions plugin quit reload rename resume rewind sandbox settings stats status theme thinking usage vim`)

var (
	// skillCall matches a skill's name at the start of a prompt, as pi and Codex spell it.
	skillCall = regexp.MustCompile(`^(?:/skill:\S+|\$[a-z][\w:-]*|\[\$[\w:-]+\]\([^)]*\))\s+`)
	// openingTag matches at the start of text, and anyTag anywhere.
	openingTag  = regexp.MustCompile(`^<([A-Za-z][\w-]*)(?:\s[^<>]*)?>`)
	anyTag      = regexp.MustCompile(`</?[A-Za-z][\w-]*(?:\s[^<>]*)?>`)
	imageMarker = regexp.MustCompile(`\[Image #\d+\]`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
)

// planPreamble is what Claude Code puts before a plan that the user has approved.
const planPreamble = "Implement the following plan:"

// prompt starts the user's turn or, in a subagent's transcript, its parent's. id may be "".
func (d *Decoder) prompt(id string) {
	if d.Subagent {
		d.start(Event{Kind: Task, ID: id})
	} else {
		d.start(Event{Kind: Prompt, ID: id})
	}
}

// typed adds text to a prompt. The first such text names a conversation that has no title.
func (d *Decoder) typed(text string) {
	d.Emit(Event{Kind: Typed, Text: text})
	d.request(text)
}

// request offers what a prompt asks for as a title.
func (d *Decoder) request(text string) {
	text, d.CommandWords = strings.TrimSpace(text), ""
	if isSettingsCommand(text) {
		return
	}
	d.countTurn()
	isCommand := strings.HasPrefix(text, "/") && !strings.ContainsAny(text, " \n")
	text = withoutWrappers(text)
	if isCommand || !strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.L, unicode.N) }) {
		d.title(Command, text)
	} else {
		d.title(FirstPrompt, text)
	}
}

// command adds a slash command to a prompt. Its words become the title once the model
// answers: that tells a skill from a settings command that is not in the list.
func (d *Decoder) command(name, words string) {
	words = strings.TrimSpace(words)
	text := strings.TrimSpace(name + " " + words)
	d.Emit(Event{Kind: Typed, Text: text})
	d.CommandWords = ""
	if isSettingsCommand(text) {
		return
	}
	d.countTurn()
	title := text // one word, such as a number, needs its command
	if strings.ContainsAny(words, " \n") {
		title = withoutWrappers(words)
	}
	d.title(Command, title)
	if words != "" {
		learn(&d.CommandWords, title)
	}
}

func isSettingsCommand(text string) bool {
	rest, isCommand := strings.CutPrefix(text, "/")
	name, _, _ := strings.Cut(rest, " ")
	return isCommand && slices.Contains(settingsCommands, name) && !strings.Contains(text, "\n")
}

// withoutWrappers returns the user's own words: a plan's heading, or what follows
// attached files, other elements and a skill's name.
func withoutWrappers(text string) string {
	if plan, isPlan := strings.CutPrefix(text, planPreamble); isPlan {
		return planTitle(plan)
	}
	for {
		tag := openingTag.FindStringSubmatch(text)
		if tag == nil {
			break
		}
		_, rest, closed := strings.Cut(text, "</"+tag[1]+">")
		rest = strings.TrimSpace(rest)
		if !closed {
			break
		}
		if rest == "" && tag[1] != "file" { // the element is all there is
			rest = strings.TrimSpace(anyTag.ReplaceAllString(text, " "))
		}
		text = rest
	}
	text = imageMarker.ReplaceAllString(text[:min(len(text), longestFact)], "")
	return skillCall.ReplaceAllString(strings.TrimSpace(text), "")
}

// planTitle returns a plan's first heading or, without one, the plan.
func planTitle(plan string) string {
	if m := heading.FindStringSubmatch(plan); m != nil {
		plan = m[1]
	}
	return strings.TrimSpace(plan)
}

// tagged returns what is between <tag> and </tag> in text.
func tagged(text, tag string) string {
	_, rest, _ := strings.Cut(text, "<"+tag+">")
	inner, _, _ := strings.Cut(rest, "</"+tag+">")
	return inner
}

// isElements reports whether text is nothing but elements whose names have this prefix.
// Text that only starts like one was typed by the user.
func isElements(text, prefix string) bool {
	text = strings.TrimSpace(text)
	last := text[strings.LastIndexByte(text, '<')+1:]
	closed := strings.HasPrefix(last, "/"+prefix) && strings.IndexByte(last, '>') == len(last)-1
	return strings.HasPrefix(text, "<"+prefix) && (closed || strings.HasSuffix(text, CutNotice))
}

// withoutTags removes the elements with these names that start the text, or that start a
// line and end the text. One within a sentence is the user's.
func withoutTags(text string, tags ...string) string {
	for before := 0; before != len(text); {
		before = len(text)
		for _, tag := range tags {
			open, shut := "<"+tag+">", "</"+tag+">"
			if hasPrefix(text, open) {
				if _, rest, closed := strings.Cut(text, shut); closed {
					text = rest
				}
			}
			if strings.HasSuffix(strings.TrimSpace(text), shut) {
				if at := strings.LastIndex(text, "\n"+open); at >= 0 {
					text = text[:at+1]
				}
			}
		}
	}
	return text
}

func hasPrefix(text string, prefixes ...string) bool {
	text = strings.TrimSpace(text)
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(text, p) })
}
