package history

import (
	"context"
	"io"
	"path"
	"syscall"
	"time"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

// Library is a Tree whose waits cannot be interrupted.
//
// Deprecated: Use Tree.
type Library Tree

// Document is a Page whose waits cannot be interrupted.
//
// Deprecated: Use Page.
type Document Page

// Reader is a Handle whose waits cannot be interrupted.
//
// Deprecated: Use Handle.
type Reader Handle

// File is a document under its name in a project.
//
// Deprecated: Use Entry.
type File struct {
	Name string
	*Document
}

// Project is the conversations of one working directory.
//
// Deprecated: Use Entry.
type Project struct {
	Name string
	// Modified is the latest mtime among them.
	Modified time.Time
}

// Deprecated: Use Open, which also shows files/ and keeps the text in a cache instead of in memory.
func New(catalog *sessions.Catalog) *Library { return (*Library)(Open(Options{Sessions: catalog})) }

// Deprecated: Use Tree.Resolve and Page.Print.
func Write(w io.Writer, e sessions.Entry) error {
	src := sessionSource("sessions/"+e.Name+"/"+sessionFile, "", e.Transcript())
	p, err := lonePage(context.Background(), src, e.Created())
	if err != nil {
		return err
	}
	return p.Print(context.Background(), w)
}

func (l *Library) Projects() (projects []Project, _ error) {
	entries, err := (*Tree)(l).List(context.Background(), topDir)
	for _, e := range entries {
		if p, err := l.Project(e.Name); err == nil {
			projects = append(projects, p)
		}
	}
	return projects, err
}

func (l *Library) Project(name string) (Project, error) {
	e, err := (*Tree)(l).Find(context.Background(), topDir+"/"+name)
	return Project{e.Name, e.Modified}, err
}

func (l *Library) Files(project string) (files []File, _ error) {
	entries, err := (*Tree)(l).List(context.Background(), topDir+"/"+project)
	for _, e := range entries {
		if e.Page != nil {
			files = append(files, File{e.Name, (*Document)(e.Page)})
		}
	}
	return files, err
}

func (l *Library) Lookup(project, name string) (*Document, error) {
	e, err := (*Tree)(l).Find(context.Background(), path.Join(topDir, project, name))
	if err == nil && e.Page == nil {
		err = store.Errorf(syscall.ENOENT, "no session named %q in project %q", name, project)
	}
	return (*Document)(e.Page), err
}

func (d *Document) Session() string { return (*Page)(d).conversation().ID }

func (d *Document) Stat() (store.Stamp, error) { return (*Page)(d).Stat(context.Background()) }

func (d *Document) Open() (*Reader, error) {
	h, err := (*Page)(d).Open(context.Background())
	return (*Reader)(h), err
}

func (r *Reader) ReadAt(p []byte, off int64) (int, error) {
	return (*Handle)(r).Pread(context.Background(), p, off)
}

func (r *Reader) Close() error { return (*Handle)(r).Close() }
