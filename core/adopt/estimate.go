package adopt

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// Forecast is what adopting some directories would come to.
type Forecast struct {
	Files int
	// Bytes is their size, and Disk what they would take in an empty store.
	Bytes, Disk int64
}

// Estimate reads the directories' transcripts, and writes nothing.
func Estimate(dirs []Dir, progress func(done, total int64)) (Forecast, error) {
	var forecast Forecast
	listings := map[plainDir]*listing{}
	for _, dir := range dirs {
		path, err := filepath.EvalSymlinks(dir.Path)
		if errors.Is(err, fs.ErrNotExist) && dir.optional {
			continue
		} else if err != nil {
			return forecast, err
		}
		if !isDir(path) {
			return forecast, errors.New(path + " is not a directory")
		}
		all, err := scan(plainDir(path))
		if err != nil {
			return forecast, err
		}
		listings[plainDir(path)] = all
		forecast.Files, forecast.Bytes = forecast.Files+len(all.files), forecast.Bytes+all.bytes
	}
	var estimate files.Estimate
	var done int64
	for src, all := range listings {
		for _, it := range all.files {
			if it.Type() != unix.S_IFREG {
				continue
			}
			in, err := src.open(it.names[0])
			if err != nil {
				return forecast, err
			}
			seen := &counter{done, func(n int64) { progress(n, forecast.Bytes) }}
			err = estimate.Add(it.names[0], it.Size, io.TeeReader(io.NewSectionReader(in, 0, it.Size), seen))
			if _ = in.Close(); err != nil {
				return forecast, err
			}
			done += it.Size
			progress(done, forecast.Bytes)
		}
	}
	forecast.Disk = estimate.Disk
	return forecast, nil
}

type counter struct {
	n      int64
	report func(int64)
}

func (c *counter) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	c.report(c.n)
	return len(p), nil
}
