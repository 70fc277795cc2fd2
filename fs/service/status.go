package service

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"agentfs/core/adopt"
	"agentfs/core/agents"
	"agentfs/core/store"
	"agentfs/fs"
)

// Status says how a store is served on this machine.
type Status struct {
	Store       string            `json:"store"`
	Mounts      []MountStatus     `json:"mounts"`
	Directories []DirectoryStatus `json:"directories"`
	// Problems has an entry for each adopted directory that is not being served, or not
	// whole, and for each mount whose store has been replaced.
	Problems []Problem `json:"problems"`
}

// State is that of a mountpoint.
type State string

const (
	Serving    State = "serving"
	Stuck      State = "not answering"
	Dead       State = "dead"
	NotMounted State = "not mounted"
)

// MountStatus is a main mount, or a mountpoint that a service or an adoption expects.
type MountStatus struct {
	Mountpoint string `json:"mountpoint"`
	State      State  `json:"state"`
	ReadOnly   bool   `json:"readOnly"`
	// Service is the file that defines it, if one is installed.
	Service string `json:"service"`
	// Pid and Version are zero unless the process has answered.
	Pid      int               `json:"pid"`
	Version  string            `json:"version"`
	Warnings []json.RawMessage `json:"warnings"`

	report fs.Report
}

// DirectoryStatus is an adopted or followed directory.
type DirectoryStatus struct {
	Path string `json:"path"`
	// Name is its name in files/.
	Name   string     `json:"name"`
	Kind   adopt.Kind `json:"kind"`
	Served bool       `json:"served"`
	// WaitingFiles and WaitingBytes were written while the mount was down, and are not merged yet.
	WaitingFiles int   `json:"waitingFiles"`
	WaitingBytes int64 `json:"waitingBytes"`
}

// Problem is something wrong, and the shell command that solves it.
type Problem struct {
	What string `json:"what"`
	Run  string `json:"run"`
}

// ReadStatus sends no request to a mount whose process takes requests, and waits
// two seconds at most for each process. With an error, directories may be missing.
func ReadStatus(storeDir string) (s Status, err error) {
	s = Status{Mounts: []MountStatus{}, Directories: []DirectoryStatus{}, Problems: []Problem{}}
	if s.Store, err = fs.Resolve(storeDir); err != nil {
		return s, err
	}
	sources, lost, listErr := adopt.List(s.Store)
	if err := s.readMounts(); err != nil {
		return s, err
	}
	for _, m := range s.Mounts {
		if m.report.StoreReplaced {
			s.addProblem("the store has been replaced since "+m.Mountpoint+" was mounted", "restart", m.Mountpoint)
		}
	}
	for _, source := range sources {
		s.addDirectory(source)
	}
	for _, path := range lost {
		s.addProblem(path+" is not being served: its link or its parent directory has been removed or replaced. Adopt it again, or end that with 'agentfs restore'",
			"adopt", path)
	}
	return s, listErr
}

func (s *Status) readMounts() error {
	mounts, err := fs.Mounts(s.Store)
	if err != nil {
		return err
	}
	s.Mounts = make([]MountStatus, len(mounts))
	var asking sync.WaitGroup
	for i, info := range mounts {
		asking.Go(func() { s.Mounts[i] = askMount(info) })
	}
	asking.Wait()
	for _, mountpoint := range expectedMountpoints(s.Store) {
		if s.mountOn(mountpoint) == nil {
			s.Mounts = append(s.Mounts, MountStatus{Mountpoint: mountpoint, State: NotMounted})
		}
	}
	for i := range s.Mounts {
		m := &s.Mounts[i]
		if service, ok := Installed(m.Mountpoint); ok {
			m.Service = service.Path
		}
		m.Pid, m.Version, m.Warnings = m.report.Pid, m.report.Version, append([]json.RawMessage{}, m.report.Warnings...)
	}
	return nil
}

func askMount(info fs.Info) MountStatus {
	m := MountStatus{Mountpoint: info.Mountpoint, ReadOnly: info.ReadOnly, State: Dead}
	if !info.Live {
		return m
	}
	var err error
	if m.report, err = info.Ask(); err == nil || errors.Is(err, fs.ErrNoSocket) {
		m.State = Serving
	} else {
		m.State = Stuck
	}
	return m
}

// expectedMountpoints are those of the store's services, and those that its
// directories were adopted through.
func expectedMountpoints(storeDir string) []string {
	storeDir, _ = fs.Resolve(storeDir)
	mountpoints := serviceMountpoints(storeDir)
	hasService := len(mountpoints) > 0
	sources, _ := adopt.Sources(storeDir)
	for _, source := range sources {
		if source.Kind == adopt.Linked || source.Kind == adopt.InPlace && !hasService && source.Mountpoint != "" {
			mountpoints = append(mountpoints, source.Mountpoint)
		}
	}
	slices.Sort(mountpoints)
	return slices.Compact(mountpoints)
}

func (s *Status) mountOn(mountpoint string) *MountStatus {
	if i := slices.IndexFunc(s.Mounts, func(m MountStatus) bool { return m.Mountpoint == mountpoint }); i >= 0 {
		return &s.Mounts[i]
	}
	return nil
}

// addProblem adds a problem, with the arguments of the agentfs command that solves it.
func (s *Status) addProblem(what string, args ...string) {
	s.Problems = append(s.Problems, Problem{what, s.command(args...)})
}

func (s *Status) addDirectory(source adopt.Source) {
	var served bool
	var waiting adopt.Backlog
	for _, m := range s.Mounts {
		if backlog, ok := m.report.Served[source.Path]; ok || source.Kind == adopt.Followed && m.report.Following {
			served, waiting = true, backlog
		}
	}
	if source.Kind != adopt.Followed {
		if !served {
			s.Problems = append(s.Problems, s.whyNotServed(source))
			if !isCovered(source) {
				waiting, _ = adopt.Waiting(source)
			}
		}
		if aside := source.Unmoved(); aside != "" {
			s.addProblem(fmt.Sprintf("adopting %s has not finished: some of its files are still in %s", source.Path, aside), "adopt", "--delete", source.Path)
		} else if source.MissingFrom(s.Store) {
			s.addProblem(source.Path+" was adopted into an earlier store at this path: put that back, or go on without its history", "adopt", source.Path)
		}
	}
	s.Directories = append(s.Directories, DirectoryStatus{
		Path: source.Path, Name: source.Name, Kind: source.Kind, Served: served, WaitingFiles: waiting.Files, WaitingBytes: waiting.Bytes,
	})
}

// isCovered reports whether a mount hides the fallback of an adopted directory.
func isCovered(source adopt.Source) bool {
	if source.Kind == adopt.Linked {
		return fs.IsMounted(source.Mountpoint)
	}
	return fs.IsMounted(source.Path)
}

// whyNotServed explains why no mount serves an adopted directory.
func (s *Status) whyNotServed(source adopt.Source) Problem {
	m := s.mountOn(source.Mountpoint)
	if source.Kind != adopt.Linked { // any mount of the store can serve it
		writable := slices.IndexFunc(s.Mounts, func(m MountStatus) bool { return m.State != NotMounted && !m.ReadOnly })
		if writable >= 0 {
			m = &s.Mounts[writable]
		} else if m == nil && len(s.Mounts) > 0 {
			m = &s.Mounts[0]
		}
	}
	if m == nil {
		return Problem{source.Path + " is not being served: the store is not mounted", s.command("mount", "--daemon", "MOUNTPOINT")}
	}
	p := Problem{fmt.Sprintf("%s is not being served: %s is %s", source.Path, m.Mountpoint, m.State), s.command("restart", m.Mountpoint)}
	switch {
	case m.ReadOnly:
		p.What = fmt.Sprintf("%s is not being served: %s is read-only", source.Path, m.Mountpoint)
		p.Run = s.command("unmount", m.Mountpoint) + " && " + s.command("mount", "--daemon", m.Mountpoint)
	case m.State == Serving:
		p.What = source.Path + " is not being served, though its store is mounted"
	case m.State == Stuck:
		p.Run = s.command("unmount", "--force", m.Mountpoint) + " && " + s.startCommand(m)
	case m.State == NotMounted:
		p.Run = s.startCommand(m)
	}
	return p
}

func (s *Status) startCommand(m *MountStatus) string {
	if m.Service != "" {
		return s.command("restart", m.Mountpoint)
	}
	return s.command("mount", "--daemon", m.Mountpoint)
}

// command returns a line for the shell that runs agentfs on the store.
func (s *Status) command(args ...string) string {
	if !store.IsDefault(s.Store) {
		args = append(args, "--store", s.Store)
	}
	return "agentfs " + agents.ShellCommand(args...)
}
