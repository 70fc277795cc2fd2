package maintenance

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"agentfs/core/blobstore"
)

const (
	searchChunk = 256 << 10
	gzipMagic   = "\x1f\x8b\x08"
)

// unzipped returns r's content, which is gzipped or not whatever its name says.
func unzipped(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) != gzipMagic {
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}

// searchRefs reports everything in r that looks like a reference, wherever it
// stands: what is text or a torn line today may be read as an image tomorrow.
// buf must be longer than a reference.
func searchRefs(r io.Reader, buf []byte, found func(blobstore.Hash)) error {
	for kept := 0; ; {
		n, err := r.Read(buf[kept:])
		text := buf[:kept+n]
		for rest, more := text, true; more; {
			_, rest, more = bytes.Cut(rest, []byte(blobstore.RefPrefix))
			if hash, ok := blobstore.ParseHash(rest[:min(len(rest), blobstore.RefLength-len(blobstore.RefPrefix))]); ok {
				found(hash)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		kept = copy(buf, text[max(0, len(text)-blobstore.RefLength+1):])
	}
}
