package service

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentfs/core/adopt"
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

// Problem is something wrong, and the shell command that mends it.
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
	sites, lost, listErr := adopt.List(s.Store)
	if err := s.readMounts(); err != nil {
		return s, err
	}
	for _, m := range s.Mounts {
		if m.report.StoreReplaced {
			s.Problems = append(s.Problems, Problem{"the store has been replaced since " + m.Mountpoint + " was mounted", s.command("restart", m.Mountpoint)})
		}
	}
	for _, site := range sites {
		s.addDirectory(site)
	}
	for _, path := range lost {
		s.Problems = append(s.Problems, Problem{
			path + " is not being served: its link or its parent directory has been removed or replaced. Adopt it again, or end that with 'agentfs restore'", s.command("adopt", path)})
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
		if service, err := For(m.Mountpoint); err == nil && Installed(m.Mountpoint) {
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
	sites, _ := adopt.Sources(storeDir)
	for _, site := range sites {
		if site.Kind == adopt.Linked || site.Kind == adopt.InPlace && !hasService && site.Mountpoint != "" {
			mountpoints = append(mountpoints, site.Mountpoint)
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

func (s *Status) addDirectory(site adopt.Source) {
	d := DirectoryStatus{Path: site.Path, Name: site.Name, Kind: site.Kind}
	var waiting adopt.Backlog
	for _, m := range s.Mounts {
		if backlog, ok := m.report.Served[site.Path]; ok || site.Kind == adopt.Followed && m.report.Following {
			d.Served, waiting = true, backlog
		}
	}
	if site.Kind != adopt.Followed {
		if !d.Served && !s.isCovered(site) {
			waiting, _ = adopt.Waiting(site)
		}
		if problem := s.problemOf(site, d.Served); problem != nil {
			d.Served, s.Problems = false, append(s.Problems, *problem)
		} else {
			d.Served = true
		}
		if aside := site.Unmoved(); aside != "" {
			s.Problems = append(s.Problems, Problem{
				fmt.Sprintf("adopting %s has not finished: some of its files are still in %s", site.Path, aside), s.command("adopt", "--delete", site.Path)})
		} else if site.MissingFrom(s.Store) {
			s.Problems = append(s.Problems, Problem{
				site.Path + " was adopted into an earlier store at this path: put that back, or go on without its history", s.command("adopt", site.Path)})
		}
	}
	d.WaitingFiles, d.WaitingBytes = waiting.Files, waiting.Bytes
	s.Directories = append(s.Directories, d)
}

func (s *Status) isCovered(site adopt.Source) bool {
	if site.Kind == adopt.Linked {
		return fs.IsMounted(site.Mountpoint)
	}
	return fs.IsMounted(site.Path)
}

// problemOf returns nil if an agent that uses the directory reaches the store.
func (s *Status) problemOf(site adopt.Source, served bool) *Problem {
	if served {
		return nil
	}
	m := s.mountOn(site.Mountpoint)
	if site.Kind != adopt.Linked { // any mount of the store can serve it
		writable := slices.IndexFunc(s.Mounts, func(m MountStatus) bool { return m.State != NotMounted && !m.ReadOnly })
		if writable >= 0 {
			m = &s.Mounts[writable]
		} else if m == nil && len(s.Mounts) > 0 {
			m = &s.Mounts[0]
		}
	}
	if m == nil {
		return &Problem{site.Path + " is not being served: the store is not mounted", s.command("mount", "--daemon", "MOUNTPOINT")}
	}
	p := &Problem{fmt.Sprintf("%s is not being served: %s is %s", site.Path, m.Mountpoint, m.State), s.command("restart", m.Mountpoint)}
	switch {
	case m.ReadOnly:
		p.What = fmt.Sprintf("%s is not being served: %s is read-only", site.Path, m.Mountpoint)
		p.Run = s.command("unmount", m.Mountpoint) + " && " + s.command("mount", "--daemon", m.Mountpoint)
	case m.State == Serving:
		p.What = site.Path + " is not being served, though its store is mounted"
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

var plainWord = regexp.MustCompile(`^[\w./@%+,:=-]+$`)

// command returns a line for the shell that runs agentfs on the store.
func (s *Status) command(args ...string) string {
	if usual, err := store.DefaultDir(); err != nil || !samePath(usual, s.Store) {
		args = append(args, "--store", s.Store)
	}
	for i, arg := range args {
		if !plainWord.MatchString(arg) {
			args[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return "agentfs " + strings.Join(args, " ")
}
