package history

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/conversation"
)

// maxLinks bounds the links that are listed after one record.
const maxLinks = 100

var (
	artifactURL  = regexp.MustCompile(`artifact://(\d{1,18})\b`)
	outputURL    = regexp.MustCompile(`agent://([\pL\pN_-](?:[\pL\pN_.-]{0,200}[\pL\pN_-])?)`)
	conflictMark = regexp.MustCompile(`\.conflict-\d+/$`)
	// reference may have lost its b to the backslash of an escape before it.
	reference = regexp.MustCompile(`\x08?b?lob:sha256:[0-9a-f]{64}`)
)

// setting is all that the body of a page depends on, besides its transcript's text.
type setting struct {
	format *conversation.Format
	// transcript is its path in a mount or, if it is outside the store, its absolute path.
	transcript string
	// depth is the number of pages above this one.
	depth                int
	subagent, skipCopied bool
	severalFiles         bool
	// others is a hash of the other files that the body is made from.
	others uint64
}

func (s setting) hash() uint64 {
	return conversation.Hash(fmt.Sprint(s.format.Name, s.depth, s.subagent, s.skipCopied, s.others))
}

func (s setting) outside() bool { return path.IsAbs(s.transcript) }

// link returns a link from the page to a path in the mount, or to an absolute one.
func (s setting) link(text, target string) string {
	if !path.IsAbs(target) {
		target = strings.Repeat("../", 2+s.depth) + target
	}
	return linkTo(text, target)
}

func linkTo(text, target string) string {
	// Unlike PathEscape, QueryEscape leaves no & for Markdown to decode.
	return "[" + inline(text) + "](" + unescapeSeparators.Replace(url.QueryEscape(target)) + ")"
}

var unescapeSeparators = strings.NewReplacer("+", "%20", "%2F", "/")

func (s setting) transcriptLink() string { return s.link(path.Base(s.transcript), s.transcript) }

// sessionDir returns sessions/<name>/ for a transcript in there, and else "".
func sessionDir(transcript string) string {
	if name := conversation.SessionOf(transcript); name != "" {
		return "sessions/" + name + "/"
	}
	return ""
}

// withoutReferences hides the references that stand for long base64 in the text of
// a transcript in files/, as clean hides the base64 itself.
func (s setting) withoutReferences(text string) string {
	if !strings.HasPrefix(s.transcript, "files/") || !strings.Contains(text, blobstore.RefPrefix[1:]) {
		return text
	}
	return reference.ReplaceAllLiteralString(text, base64Notice)
}

// findLinks notes the artifacts and outputs that text names. They are listed
// after the record, since nothing in a fence can be a link.
func (r *renderer) findLinks(text string) {
	session := sessionDir(r.transcript)
	if session == "" {
		return
	}
	session = conflictMark.ReplaceAllString(session, "/") // an import gives that copy no directory of its own
	for _, m := range artifactURL.FindAllStringSubmatch(text, -1) {
		r.addLink(m[0], session+"artifacts/"+m[1])
	}
	for _, m := range outputURL.FindAllStringSubmatch(text, -1) {
		r.addLink(m[0], session+"agent/"+strings.TrimSuffix(m[1], ".md")+".md")
	}
}

// spill links a file at a path from the transcript's directory, if it is in the same tree.
func (r *renderer) spill(name string) {
	if target := path.Join(path.Dir(r.transcript), name); r.outside() || strings.HasPrefix(target, "files/") {
		r.addLink("the whole output", target)
		if spills := r.Totals.Spills; !strings.HasPrefix(target, ownDir(r.transcript)+"/") && !slices.Contains(spills, target) {
			r.Totals.Spills = append(spills, target)
		}
	}
}

func (r *renderer) addLink(text, target string) {
	if len(r.links) >= maxLinks {
		return
	}
	if link := r.link(text, target); !slices.Contains(r.links, link) {
		r.links = append(r.links, link)
	}
}
