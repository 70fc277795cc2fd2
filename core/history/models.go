package history

import (
	"slices"
	"strings"
)

// The top of the page names all of a session's models, also those that come after
// followers have read past it. So the page leaves a blank of fixed size there,
// which is filled in as the text is handed out.
const (
	modelsLabel = "- Models: "
	modelsRoom  = 2*columns - len(modelsLabel)
	moreModels  = " and others"
	longestName = 60
)

// models are those that a session has named so far. It is a value, like position.
type models struct {
	names []string // never changed in place
	more  bool     // some did not fit
	blank int64    // where the blank starts in the text, or 0 while there is none
}

func (m *models) add(name string) {
	if name = literal(oneLine(name, longestName)); name == "" || m.more || slices.Contains(m.names, name) {
		return
	}
	names := append(slices.Clip(m.names), strings.Clone(name))
	if m.more = len(strings.Join(names, ", ")+moreModels) > modelsRoom; !m.more {
		m.names = names
	}
}

// text always has the same length. It ends on the empty line before the first turn.
func (m *models) text() string {
	list := strings.Join(m.names, ", ")
	if m.more {
		list += moreModels
	} else if list == "" {
		list = "none"
	}
	return inRoom(list, columns-len(modelsLabel), modelsRoom)
}

// fill writes the models into the part of the text that starts at off.
func (m *models) fill(part []byte, off int64) {
	if at := m.blank - off; m.blank > 0 && at < int64(len(part)) && -at <= int64(modelsRoom) {
		copy(part[max(at, 0):], m.text()[max(-at, 0):])
	}
}

// inRoom gives text room bytes and an LF. What padding would not fit in width goes
// on the next line, so that neither wraps.
func inRoom(text string, width, room int) string {
	first := max(len(text), width)
	return text + strings.Repeat(" ", first-len(text)) + "\n" + strings.Repeat(" ", room-first)
}
