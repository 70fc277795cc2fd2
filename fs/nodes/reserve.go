package nodes

import (
	"context"
	"time"
)

const reserveName = ".new"

// reserveDir is .new/ in artifacts/ or agent/.
type reserveDir struct {
	unlistedDir
	parent folderOwner
}

func (d reserveDir) find(_ context.Context, name string) (item, error) {
	v, err := d.parent.viewFor(reserveName)
	if err != nil {
		return item{}, err
	}
	return item{file: reservation{v, name}}, v.part.CheckReservable(name)
}

// reservation takes the next number at each open, and reads as the new file's name.
type reservation struct {
	view folderView
	name string
}

// stat gives the size 0, as /proc does: the content is not known before the open.
func (reservation) stat(context.Context) (fileInfo, error) { return generatedInfo(0, time.Now()), nil }

func (r reservation) open(ctx context.Context) (reader, error) {
	defer r.view.dir.tree.outputs.Changed(r.view.folder)
	name, err := r.view.folder.Reserve(ctx, r.view.part, r.name)
	return bytesReader{[]byte(name + "\n"), time.Now()}, err
}
