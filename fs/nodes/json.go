package nodes

import (
	"context"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/jsontree"
)

// jsonDir is <output>/, or an object or array in it. It finds its value again for
// each request, in the cached parse, and so follows changes to the source.
type jsonDir struct {
	document func() (artifacts.Document, error)
	nested   bool
}

func (d jsonDir) modified(context.Context) (time.Time, error) {
	doc, err := d.document()
	return doc.Modified, err
}

func (d jsonDir) list(_ context.Context, l *listing) error {
	doc, err := d.document()
	if err != nil {
		return err
	}
	for _, e := range doc.Entries() {
		if e.IsDir {
			l.add(e.Name, fuse.S_IFDIR)
		} else {
			l.add(e.Name, fuse.S_IFREG)
		}
	}
	return nil
}

func (d jsonDir) find(_ context.Context, name string) (item, error) {
	value := jsonValue{d, name}
	found, _, err := value.resolve()
	switch {
	case err != nil && artifacts.IsFinders(name):
		return item{}, syscall.ENOENT
	case err != nil:
		return item{}, err
	case !found.IsDir():
		return item{file: value}, nil
	}
	document := func() (artifacts.Document, error) {
		_, doc, err := value.resolve()
		return doc, err
	}
	return item{dir: jsonDir{document, true}}, nil
}

// jsonValue is a name in a jsonDir.
type jsonValue struct {
	parent jsonDir
	name   string
}

// resolve finds the value, and also returns it as a document of its own.
func (v jsonValue) resolve() (jsontree.Node, artifacts.Document, error) {
	doc, err := v.parent.document()
	if err != nil {
		return jsontree.Node{}, doc, err
	}
	found, err := doc.Lookup(v.name, !v.parent.nested)
	doc.Value = found.Value
	return found, doc, err
}

func (v jsonValue) stat(context.Context) (fileInfo, error) {
	found, doc, err := v.resolve()
	if err != nil {
		return fileInfo{}, err
	}
	return generatedInfo(found.Size(), doc.Modified), nil
}

func (v jsonValue) open(context.Context) (reader, error) {
	found, doc, err := v.resolve()
	if err != nil {
		return nil, err
	}
	content, err := found.Bytes()
	return bytesReader{content, doc.Modified}, err
}
