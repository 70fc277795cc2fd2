package nodes

import (
	gofs "github.com/hanwen/go-fuse/v2/fs"

	"agentfs/core/artifacts"
)

// finderView returns the folder in which the directory keeps name, if that is one
// of Finder's files and would otherwise be refused, or be taken for a session, a
// blob, a run or an output.
func (d *dirNode) finderView(name string) (_ folderView, ok bool) {
	if !isFinders(name) {
		return folderView{}, false
	}
	var folder artifacts.Folder
	switch dir := d.Operations().(type) {
	case *Root:
		folder = artifacts.ForFinder(d.tree.store, nil, "top")
	case *sessionsDir:
		folder = artifacts.ForFinder(d.tree.store, nil, "sessions")
	case *blobsDir:
		folder = artifacts.ForFinder(d.tree.store, nil, "blobs")
	case *allOutputsDir:
		folder = artifacts.ForFinder(d.tree.store, nil, outputsName)
	case *spillDir:
		folder = artifacts.ForFinder(d.tree.store, dir.session, spillName)
	case *folderDir:
		if dir.part != artifacts.OutputsPart {
			return folderView{}, false
		}
		// artifacts/ is the same stored directory, and may get the same name.
		folder = artifacts.ForFinder(d.tree.store, dir.folder.Session(), outputsName)
	default:
		return folderView{}, false
	}
	return d.view(folder, artifacts.Whole), true
}

// targetView returns the view in which a rename may make name in a directory.
func targetView(dir gofs.InodeEmbedder, name string) (folderView, error) {
	if d, ok := dir.(interface {
		finderView(string) (folderView, bool)
	}); ok {
		if v, ok := d.finderView(name); ok {
			return v, nil
		}
	}
	if target, ok := dir.(renameTarget); ok {
		return target.viewFor(name)
	}
	return folderView{}, errOtherDir
}
