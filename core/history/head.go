package history

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"agentfs/core/sessions"
	"agentfs/core/transcript"
)

const (
	// titleReach is how far into a session a line may start and still name it.
	titleReach = 16 << 10
	// promptReach is the same for the first user message of a session with no
	// title, and headLimit is where its inline images must end.
	promptReach = 256 << 10
	headLimit   = 16 << 20
	maxCwd      = 4096
)

// head is what a session's name and project are made from.
type head struct{ date, title, cwd string }

func readHead(ctx context.Context, s *sessions.Session) (head, error) {
	var r headReader
	h, err := s.Transcript().OpenHandle(ctx, os.O_RDONLY)
	if err == nil {
		defer h.Close()
		err = r.read(transcript.ReaderAt(ctx, h.PreadText))
	}
	if r.started.IsZero() {
		r.started = s.Created()
	}
	title := cmp.Or(r.fixedTitle, r.title, r.prompt, r.command, "untitled")
	return head{r.started.UTC().Format(time.DateOnly), title, r.cwd}, err
}

type headReader struct {
	started   time.Time
	cwd       string
	hasHeader bool
	// These are slugs, in the order in which they count.
	fixedTitle, title, prompt, command string
}

func (r *headReader) read(stored io.ReaderAt) error {
	lines := newLineReader(stored, 0, headLimit, 4096)
	for at := int64(0); r.wantsMore(at); {
		l, err := lines.next()
		if err != nil || l.size == 0 {
			return err
		}
		l.records(r.entry)
		at += l.size
	}
	return nil
}

func (r *headReader) wantsMore(at int64) bool {
	if r.fixedTitle != "" && r.hasHeader {
		return false
	}
	return at < titleReach || at < promptReach && cmp.Or(r.fixedTitle, r.title, r.prompt) == ""
}

func (r *headReader) entry(record string) {
	e := parseObject(record)
	switch e.str("type") {
	case "title":
		r.fixedTitle = cmp.Or(r.fixedTitle, titleSlug(e.str("title")))
	case "title_change", "session_info":
		r.title = cmp.Or(titleSlug(e.str("title", "name")), r.title)
	case "session":
		if r.hasHeader {
			return
		}
		h, _ := sessions.ParseHeader([]byte(record))
		r.hasHeader, r.started, r.title = true, h.Time, cmp.Or(r.title, titleSlug(h.Title))
		if h.Cwd != "" {
			r.cwd = strings.Clone(path.Clean(clip(h.Cwd, maxCwd)))
		}
	}
	if r.prompt != "" {
		return
	}
	if m := e.message(); m.str("role") == "user" {
		elements(m.get("content"), func(block gjson.Result) {
			text := strings.TrimSpace(cmp.Or(block.Str, objectOf(block).str("text")))
			if strings.HasPrefix(text, "/") && !strings.ContainsAny(text, " \n") { // such as /model
				r.command = cmp.Or(r.command, titleSlug(text))
			} else if r.prompt == "" {
				r.prompt = titleSlug(text)
			}
		})
	}
}
