package history

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"agentfs/core/internal/cache"
	"agentfs/core/store"
)

// cacheVersion must rise with any change to what the cache holds, and so to the body
// of any page or to how a file is recognized or summarized.
const cacheVersion = 11

// record is what the cache keeps of a transcript, besides the text of its page.
type record struct {
	Summary summary
	Body    *layout
}

func (t *Tree) loadRecords() map[uint64]*record {
	records := map[uint64]*record{}
	for key, value := range t.cache.Records() {
		if r := new(record); msgpack.Unmarshal(value, r) == nil {
			records[key] = r
		}
	}
	return records
}

// saveSoon has a page's record saved after a moment, together with others that change meanwhile.
func (t *Tree) saveSoon(key uint64) {
	if t.cache == nil {
		return
	}
	t.unsaved.Store(key, nil)
	if !t.saveDue.Swap(true) {
		time.AfterFunc(4*store.RecheckAfter, t.save)
	}
}

// forget takes a transcript that has gone out of the cache. body may be nil.
func (t *Tree) forget(key uint64, body *layout) {
	t.removeChunks(body, nil)
	t.saveSoon(key)
}

// removeChunks deletes the chunks of old that kept lacks. Either may be nil.
func (t *Tree) removeChunks(old, kept *layout) {
	needed := kept.blobIDs()
	for id := range old.blobIDs() {
		if !needed[id] {
			t.cache.Remove(id)
		}
	}
}

// save writes the records that have changed.
func (t *Tree) save() {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.saveDue.Store(false)
	t.cache.Save(t.takeUnsaved())
}

// takeUnsaved returns the changed records, with nil for a page that has gone.
func (t *Tree) takeUnsaved() map[uint64][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	records := map[uint64][]byte{}
	for unsaved := range t.unsaved.Range {
		t.unsaved.Delete(unsaved)
		key, _ := unsaved.(uint64)
		if p := t.pages[key]; p == nil {
			records[key] = nil
		} else if stamp, err := p.source.stat(p.source); err == nil && stamp == p.source.stamp {
			records[key] = p.record()
		} else if err == nil {
			// The title may be text that has since been removed, and purged.
			records[key] = encode(record{Body: p.body.Load()})
		}
	}
	return records
}

// record needs the tree's mu.
func (p *Page) record() []byte { return encode(record{p.summary, p.body.Load()}) }

// encode leaves out the fields' names, since every search decodes every record.
func encode[T record | position | chunkFacts](value T) []byte {
	var out bytes.Buffer
	encoder := msgpack.NewEncoder(&out)
	encoder.UseArrayEncodedStructs(true)
	encoder.UseCompactInts(true)
	_ = encoder.Encode(value) // fails only for a type that it cannot encode
	return out.Bytes()
}

// Close writes what the cache still lacks.
func (t *Tree) Close() { t.save() }

// ClearCache deletes all that is cached of a store, by any version of agentfs. A running
// mount renders again what it needs.
func ClearCache(storeDir string) error {
	return cache.New(CacheDir(storeDir), storeDir, cacheVersion).Purge(nil, nil)
}

// Purge removes from the cache's files all text that is no longer in a transcript. It
// keeps only what was made from files that have not changed since.
func (t *Tree) Purge(ctx context.Context) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	records, live := map[uint64][]byte{}, map[uint64]bool{}
	if !t.cache.Exists() {
		return t.cache.Purge(nil, nil)
	}
	// If the transcripts cannot be listed, nothing stays.
	_ = t.withNames(ctx, true, func() {
		for key, p := range t.pages {
			c, body := p.Conversation(), p.body.Load()
			if c == nil || !body.describes(c) || !body.Origin.current(p.source) {
				p.body.Store(nil)
			}
			if p.summary.Origin.current(p.source) {
				records[key] = p.record()
				maps.Copy(live, p.body.Load().blobIDs())
			}
		}
	})
	t.unsaved.Clear()
	return t.cache.Purge(records, live)
}
