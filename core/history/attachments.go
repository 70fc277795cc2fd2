package history

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"agentfs/core/files"
	"agentfs/core/transcript"
)

// attachment is a plain file that may belong to a conversation: an artifact, a subagent's
// output, the whole text of a cut string, or tool output that an agent saved. A search
// reads it from the store, so the cache has no copy.
type attachment struct {
	path, storedPath string // as in transcript.Entry
	size             int64
	state            uint64 // as in source
}

// chunkOverlap is how far a chunk of an attachment reaches into the next, so that a
// phrase on their border is whole in one of them.
const chunkOverlap = 4096

// noteAttachment adds a file that the walk has found, unless it is a transcript or describes one.
func (t *Tree) noteAttachment(e transcript.Entry) {
	name := path.Base(e.Path)
	if e.Err != nil || files.IsTranscriptName(name) || strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".meta.json") {
		return
	}
	t.attachments = append(t.attachments, attachment{e.Path, e.StoredPath, e.Stamp.Size, source{}.withStamp(e.Stamp).state})
}

// ownDir returns the directory in which a transcript's agent keeps its other files.
func ownDir(transcriptPath string) string {
	if isSession(transcriptPath) {
		return path.Dir(transcriptPath)
	}
	return strings.TrimSuffix(uncompressedName(transcriptPath), ".jsonl")
}

// attachmentChunks gives each file's chunks to the conversation whose page links it, or
// else whose own directory is the nearest above it.
func attachmentChunks(all []*Conversation, attachments []attachment) map[*Conversation][]Chunk {
	owners := make(map[string]*Conversation, len(all))
	for _, c := range all {
		if body := c.Page.body.Load(); body != nil {
			for _, file := range body.Totals.Spills {
				owners[file] = c
			}
		}
		for _, file := range c.Files {
			owners[ownDir(file.Path)] = c
		}
	}
	chunks := map[*Conversation][]Chunk{}
	for _, a := range attachments {
		owner := owners[a.path]
		for dir := path.Dir(a.path); owner == nil && dir != "."; dir = path.Dir(dir) {
			owner = owners[dir]
		}
		for index := 0; owner != nil && int64(index)*chunkSize < a.size; index++ {
			chunks[owner] = append(chunks[owner], a.chunk(index))
		}
	}
	return chunks
}

func (a *attachment) chunk(index int) Chunk {
	c := Chunk{Key: keyOf(a.path) + uint64(index), Version: a.state, index: index, attachment: a}
	c.Size[Full] = int(min(a.size-int64(index)*chunkSize, chunkSize+chunkOverlap))
	return c
}

// read returns no text for a binary chunk, such as one of an image.
func (a *attachment) read(t *Tree, index int) Content {
	text := make([]byte, a.chunk(index).Size[Full])
	f, err := t.repo.Store.Root().Open(a.storedPath)
	n := 0
	if err == nil {
		defer f.Close()
		n, err = f.ReadAt(text, int64(index)*chunkSize)
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		t.log.Warn("cannot search all of a file", "path", a.path, "cause", err)
	}
	text = text[:n]
	if bytes.IndexByte(text, 0) >= 0 && !utf8.Valid(text) {
		text = nil
	}
	var out output
	out.write(ToolRole, "", "")
	return Content{Text: text, Short: err != nil, runs: out.runs}
}
