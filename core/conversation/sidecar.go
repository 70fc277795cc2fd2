package conversation

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// longestSidecar bounds what is read of a sidecar for one directory.
const longestSidecar = 64 << 10

// Sidecar is what a file that is no transcript says about conversations.
type Sidecar struct {
	// Title and Cwd are for the transcripts whose format's SidecarPath leads to the file.
	Title, Cwd string
	// Names are from Codex's index, by the id of the thread.
	Names map[string]Name
}

// Name is the last that an index has for a thread.
type Name struct {
	Title   string
	Updated time.Time
}

// SidecarFormat returns the format whose sidecar a file is by its name, or nil.
func SidecarFormat(file string) *Format {
	name := path.Base(file)
	if strings.Contains(name, "session_index") && path.Ext(name) == ".jsonl" { // import adds to this name
		return Codex
	}
	if i := slices.IndexFunc(Formats, func(f *Format) bool { return path.Base(f.SidecarPath) == name }); i >= 0 {
		return Formats[i]
	}
	return nil
}

// ReadSidecar reads a file for which SidecarFormat has returned f.
func (f *Format) ReadSidecar(text io.ReaderAt, size int64) (*Sidecar, error) {
	if f != Codex {
		content, err := io.ReadAll(io.NewSectionReader(text, 0, longestSidecar))
		return f.parseSidecar(strings.ToValidUTF8(string(content), "\ufffd")), err
	}
	names := map[string]Name{}
	err := EachLine(text, 0, size, func(l Line) bool {
		l.records(func(record string) {
			r := parseObject(record)
			name := Name{Updated: r.get("updated_at").Time()}
			learn(&name.Title, strings.TrimSpace(r.str("thread_name")))
			names[r.str("id")] = name
		})
		return true
	})
	return &Sidecar{Names: names}, err
}

// Sidecars are a store's, by their paths. The zero value has none.
type Sidecars struct {
	byPath map[string]*Sidecar
	names  map[string]Name
}

// Add takes in a sidecar. Where several indexes name a thread, the latest name counts.
func (s *Sidecars) Add(file string, sidecar *Sidecar) {
	if s.byPath == nil {
		s.byPath, s.names = map[string]*Sidecar{}, map[string]Name{}
	}
	s.byPath[file] = sidecar
	for id, name := range sidecar.Names {
		if !name.Updated.Before(s.names[id].Updated) {
			s.names[id] = name
		}
	}
}

// Apply gives a transcript what the sidecars say of it.
func (s *Sidecars) Apply(t *Transcript) {
	if t.Format == Codex {
		t.offerTitle(Chosen, s.names[t.ID].Title)
	} else if sidecar := s.byPath[path.Join(path.Dir(t.Path), t.Format.SidecarPath)]; sidecar != nil {
		t.offerTitle(Chosen, sidecar.Title)
		t.Cwd = cmp.Or(sidecar.Cwd, t.Cwd)
	}
}
