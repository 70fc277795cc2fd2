package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/blobstore"
	"agentfs/core/conversation"
	"agentfs/core/store"
)

// ImagesDir is the name in history/, never listed, of the images that no blob holds as
// they are. Each is named for its transcript, and the offset there of its JSON string.
const ImagesDir = ".images"

// maxImage bounds the base64 of one of those, which is decoded in memory.
const maxImage = 64 << 20

var extensions = map[string]string{
	"image/jpeg": "jpg", "image/jpg": "jpg", "image/gif": "gif", "image/webp": "webp",
	"image/svg+xml": "svg", "image/bmp": "bmp", "image/avif": "avif", "application/pdf": "pdf",
}

func (r *renderer) image(e conversation.Event) {
	mediaType, data := splitDataURL(e.Value.Str)
	// Viewers go by a picture's content once its name says that it is one.
	extension := "." + cmp.Or(extensions[strings.ToLower(cmp.Or(mediaType, e.Name))], "png")
	hash, isBlob := blobOf(data)
	// A session stores a data URL as a blob of text.
	isURL := isBlob && sessionDir(r.transcript) != "" && r.isURL(e.Value.Raw)
	at := r.locate(e.Value.Raw)
	switch {
	case isBlob && !isURL:
		r.content(NoRole, "!"+r.link("image", "blobs/"+hash.String()+extension)+"\n")
	case !r.outside() && at >= 0 && (isURL || isBase64(data)):
		name := fmt.Sprintf("history/%s/%016x-%d%s", ImagesDir, keyOf(r.transcript), r.Offset+r.line.Offset(at), extension)
		r.content(NoRole, "!"+r.link("image", name)+"\n")
	case mediaType == "" && strings.Contains(clip(data, 16), "://"):
		r.note("Image", inline(data))
	default:
		r.note(fmt.Sprintf("Image, kept in line %d of %s", r.Lines, r.transcriptLink()))
	}
}

// isURL reports whether the line has a JSON string as the value of a URL.
func (r *renderer) isURL(raw string) bool {
	before, _, _ := bytes.Cut(r.line.Text, []byte(raw))
	return bytes.HasSuffix(bytes.TrimRight(before, ": "), []byte(`url"`))
}

// locate returns the index in the line of an image's JSON string, or -1. It goes on
// from the last one, since two that were shortened may have become the same.
func (r *renderer) locate(raw string) int {
	for _, from := range []int{r.imageEnd, 0} {
		if at := bytes.Index(r.line.Text[from:], []byte(raw)); at >= 0 {
			r.imageEnd = from + at + len(raw)
			return from + at
		}
	}
	return -1
}

func splitDataURL(text string) (mediaType, data string) {
	if rest, ok := strings.CutPrefix(text, "data:"); ok {
		mediaType, data, _ = strings.Cut(rest, ";base64,")
		return mediaType, data
	}
	return "", text
}

func blobOf(reference string) (blobstore.Hash, bool) {
	digits, isReference := strings.CutPrefix(reference, blobstore.RefPrefix)
	hash, valid := blobstore.ParseHash(digits)
	return hash, isReference && valid
}

func isBase64(data string) bool {
	if start, cut := strings.CutSuffix(data, conversation.CutNotice); cut {
		data = start[:len(start)/4*4]
	}
	image, err := decodeBase64(data)
	return err == nil && len(image) > 0
}

func decodeBase64(data string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
}

// Image returns the content of a file in ImagesDir.
func (t *Tree) Image(ctx context.Context, name string) ([]byte, error) {
	missing := store.Errorf(syscall.ENOENT, "no image %q", name)
	var key uint64
	var offset int64
	if _, err := fmt.Sscanf(name, "%x-%d.", &key, &offset); err != nil || offset < 0 {
		return nil, missing
	}
	var src source
	var format *conversation.Format
	err := t.withNames(ctx, true, func() {
		if p := t.pages[key]; p != nil && p.summary.Agent != "" {
			src, format = p.source, p.summary.format()
		}
	})
	if err != nil || format == nil {
		return nil, cmp.Or(err, missing)
	}
	var value string
	err = part{source: src}.withText(ctx, format, func(text io.ReaderAt, _ int64) error {
		if token, err := jsontext.NewDecoder(io.NewSectionReader(text, offset, maxImage)).ReadToken(); err == nil && token.Kind() == '"' {
			value = token.String()
		}
		return nil
	})
	if err != nil || value == "" {
		return nil, cmp.Or(err, missing)
	}
	if hash, ok := blobOf(value); ok {
		if value, err = readBlob(t.repo.Blobs, hash); err != nil {
			return nil, err
		}
	}
	_, data := splitDataURL(value)
	if image, err := decodeBase64(data); err == nil {
		return image, nil
	}
	return nil, missing
}

func readBlob(blobs *blobstore.Store, hash blobstore.Hash) (string, error) {
	f, err := blobs.Open(hash)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxImage))
	return string(content), err
}
