package history

import (
	"context"
	"io"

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

// Deprecated: Use NewTree.
func New(catalog *sessions.Catalog) *Library { return (*Library)(NewTree(catalog)) }

// Deprecated: Use Print.
func Write(w io.Writer, e sessions.Entry) error { return Print(context.Background(), w, e) }

func (l *Library) Projects() ([]Project, error) { return (*Tree)(l).Projects(context.Background()) }

func (l *Library) Project(name string) (Project, error) {
	return (*Tree)(l).Project(context.Background(), name)
}

func (l *Library) Files(project string) (files []File, _ error) {
	entries, err := (*Tree)(l).Files(context.Background(), project)
	for _, e := range entries {
		files = append(files, File{e.Name, (*Document)(e.Page)})
	}
	return files, err
}

func (l *Library) Lookup(project, name string) (*Document, error) {
	p, err := (*Tree)(l).Lookup(context.Background(), project, name)
	return (*Document)(p), err
}

func (d *Document) Session() string { return (*Page)(d).Session() }

func (d *Document) Stat() (store.Stamp, error) { return (*Page)(d).Stat(context.Background()) }

func (d *Document) Open() (*Reader, error) {
	h, err := (*Page)(d).Open(context.Background())
	return (*Reader)(h), err
}

func (r *Reader) ReadAt(p []byte, off int64) (int, error) {
	return (*Handle)(r).Pread(context.Background(), p, off)
}

func (r *Reader) Close() error { return (*Handle)(r).Close() }
