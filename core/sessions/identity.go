package sessions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"weak"

	"agentfs/core/store"
)

// transcriptName says where a Transcript is now.
type transcriptName struct {
	session *Session
	// subagent is its path in the artifact directory, or "" for the session's own.
	subagent string
	removed  bool   // it has no name, and stays with the file that it has open
	label    string // see Transcript.Label
}

// IsOutputPath reports whether a path in an artifact directory, less any file
// extension, is a place for a subagent's files. Those lie at the top or, for a
// subagent's own subagents, in a directory named by its id: Plan/Plan.Scout, and
// then Plan/Plan.Scout/Plan.Scout.Dig.
func IsOutputPath(stem string) bool {
	dir := path.Dir(stem)
	return dir == "." || dir != stem && strings.HasPrefix(path.Base(stem), path.Base(dir)+".") && IsOutputPath(dir)
}

// IsSubagent reports whether a path in an artifact directory is a subagent's transcript.
func IsSubagent(name string) bool {
	stem, ok := strings.CutSuffix(name, fileSuffix)
	return ok && IsOutputPath(stem) && !strings.HasPrefix(name, "._")
}

// verbatim reports whether the file was renamed to what is no transcript's name.
// The handles that were open then go on in it, without the store's rules.
func (n *transcriptName) verbatim() bool { return n.subagent != "" && !IsSubagent(n.subagent) }

func (t *Transcript) session() *Session { return t.name.Load().session }

// Label tells the transcript from the others that this process has seen in its
// session. It is its first name, with a count if another had that name before.
func (t *Transcript) Label() string { return t.name.Load().label }

// ID implements transcript.Source. A session's own transcript is known by the
// session, and a subagent's by its stored file.
func (t *Transcript) ID(ctx context.Context) (string, error) {
	if n := t.name.Load(); n.subagent == "" {
		t.catalog.mu.Lock()
		defer t.catalog.mu.Unlock()
		copies := slices.DeleteFunc(slices.Clone(t.catalog.byID[n.session.id]), func(s *Session) bool { return s.base != n.session.base })
		return fmt.Sprintf("session/%s/%d", n.session.base, max(0, slices.Index(copies, n.session))), nil
	}
	if _, err := t.lock(ctx, forReading); err != nil {
		return "", err
	}
	defer t.unlock()
	id, err := t.file.ID()
	return "subagent/" + id, err
}

// Subagent returns the transcript that has this path in the artifact directory.
func (s *Session) Subagent(name string) *Transcript {
	if t := s.known(name); t != nil && t.hasLeft() {
		t.mu.Lock()
		t.followIfLeft()
		t.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.subagents[name].Value()
	if t == nil {
		t = s.newTranscript(name)
		s.remember(name, t)
	}
	return t
}

func (s *Session) known(name string) *Transcript {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subagents[name].Value()
}

// newTranscript, remember and label need s.mu, once the session is shared.
func (s *Session) newTranscript(subagent string) *Transcript {
	t := &Transcript{catalog: s.catalog}
	t.name.Store(&transcriptName{session: s, subagent: subagent, label: s.label(subagent)})
	return t
}

func (s *Session) remember(name string, t *Transcript) {
	if s.subagents == nil {
		s.subagents = map[string]weak.Pointer[Transcript]{}
	}
	if n := len(s.subagents); n&(n-1) == 0 { // at each doubling
		maps.DeleteFunc(s.subagents, func(_ string, p weak.Pointer[Transcript]) bool { return p.Value() == nil })
	}
	s.subagents[name] = weak.Make(t)
}

func (s *Session) label(name string) string {
	if n := s.vacated[name]; n > 0 {
		return fmt.Sprint(name, "/", n)
	}
	return name
}

// vacate frees the transcript's name for another file, and returns that one's label.
func (t *Transcript) vacate() string {
	n := t.name.Load()
	s := n.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subagents[n.subagent].Value() == t {
		delete(s.subagents, n.subagent)
	}
	if s.vacated == nil {
		s.vacated = map[string]int{}
	}
	s.vacated[n.subagent]++
	return s.label(n.subagent)
}

// rename notes a subagent's new name. The caller holds mu.
func (t *Transcript) rename(s *Session, subagent string) {
	t.vacate()
	t.name.Store(&transcriptName{session: s, subagent: subagent, label: t.Label()})
	t.index.reset()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remember(subagent, t)
}

// atName calls do with the file's name below sessions/, and again if that failed
// because the session moved.
func (t *Transcript) atName(do func(name string) error) error {
	n := t.name.Load()
	if n.removed {
		return syscall.ENOENT
	}
	return n.session.at(n.subagent, do)
}

func (t *Transcript) regularStamp(name string) (store.Stamp, error) {
	stamp, err := t.catalog.dir.Stamp(name)
	if err == nil && !stamp.Regular() {
		err = store.Errorf(syscall.ENOENT, "%s is not a regular file", name)
	}
	return stamp, err
}

// storedStamp returns the stamp of the file that has the transcript's name.
func (t *Transcript) storedStamp() (stamp store.Stamp, err error) {
	err = t.atName(func(name string) (err error) {
		stamp, err = t.regularStamp(name)
		return err
	})
	return stamp, err
}

// hasLeft reports whether a file is open that no longer has the transcript's name.
func (t *Transcript) hasLeft() bool {
	if t.inode.Load() == 0 {
		return false
	}
	stamp, _ := t.storedStamp()
	return stamp.Inode != t.inode.Load()
}

func (t *Transcript) followIfLeft() {
	if t.hasLeft() {
		_, err := t.storedStamp()
		t.follow(err == nil)
	}
}

// follow finds out what has become of the open file, which no longer has the
// transcript's name. taken says that another file has. It reports whether the
// transcript has a name, and may then have closed the file. The caller holds mu.
func (t *Transcript) follow(taken bool) bool {
	n := *t.name.Load()
	held, err := t.file.Stamp()
	if err != nil || n.removed {
		return false
	}
	if n.subagent != "" && held.Links > 0 {
		if name := n.session.findArtifact(held.Inode); name != "" {
			t.rename(n.session, name)
			return true
		}
	}
	what := cmp.Or(t.fate, fateOf(t.catalog.store, held))
	var copyInode uint64
	if _, err := fmt.Sscanf(string(what), copiedTo, &copyInode); err == nil {
		if name := n.session.findArtifact(copyInode); name != "" {
			t.rename(n.session, name)
			t.closeFile()
			return true
		}
		what = removed
	}
	switch {
	case what == removed && n.subagent != "":
		t.vacate()
		n.removed = true
		t.name.Store(&n)
		return false
	case !taken:
		return false
	case what != edited:
		t.keepReaders()
	}
	t.closeFile()
	return true
}

// keepReaders leaves the open file to the handles that only read, as
// `(rm f; filter > f) < f` relies on. Writers go on in the new file.
func (t *Transcript) keepReaders() {
	kept := &Transcript{catalog: t.catalog, handles: map[*Handle]struct{}{}}
	for h := range t.handles {
		if !h.writable {
			kept.handles[h] = struct{}{}
			delete(t.handles, h)
		}
	}
	if len(kept.handles) == 0 {
		return
	}
	kept.name.Store(&transcriptName{session: t.session(), subagent: t.name.Load().subagent, removed: true})
	t.file.Unlock() // the caller's unlock will not reach it, and other processes wait for it
	kept.file, kept.unmark, t.file = t.file, t.unmark, nil
	kept.inode.Store(t.inode.Load())
	for _, h := range slices.Collect(maps.Keys(kept.handles)) {
		h.transcript.Store(kept)
	}
	// With the old label, grep would refuse to write to "its own input".
	n := *t.name.Load()
	n.label = t.vacate()
	t.name.Store(&n)
	if n.subagent != "" {
		n.session.mu.Lock()
		defer n.session.mu.Unlock()
		n.session.remember(n.subagent, t)
	}
}

// findArtifact returns the path in the artifact directory that an inode has, or "".
func (s *Session) findArtifact(inode uint64) (found string) {
	_ = s.eachArtifact(".", func(name string, _ error) error {
		if stamp, _ := s.stamp(name); stamp.Inode == inode {
			found = name
		}
		return nil
	})
	return found
}
