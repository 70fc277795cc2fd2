package history

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"agentfs/core/internal/cache"
	"agentfs/core/store"
)

// cacheVersion must rise with any change to what the cache holds, and so to the body
// of any page or to how a file is recognized or summarized.
const cacheVersion = 9

// record is what the cache keeps of a transcript, besides the text of its page.
type record struct {
	Summary summary
	Body    *layout
}

// unsaved collects changed records, so that many are saved at once.
type unsaved struct {
	saving sync.Mutex // held while records are written

	mu    sync.Mutex      // guards the rest
	keys  map[uint64]bool // of pages that have changed or gone
	timer *time.Timer     // nil unless a save is due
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

func (t *Tree) saveSoon(key uint64) {
	if t.cache == nil {
		return
	}
	u := &t.unsaved
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.timer == nil {
		u.keys, u.timer = map[uint64]bool{}, time.AfterFunc(4*store.RecheckAfter, t.save)
	}
	u.keys[key] = true
}

// forget takes a transcript that has gone out of the cache.
func (t *Tree) forget(key uint64, body *layout) {
	for b := range body.blobs {
		t.cache.Remove(b)
	}
	t.saveSoon(key)
}

func (t *Tree) takeUnsaved() (keys map[uint64]bool) {
	u := &t.unsaved
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.timer != nil {
		u.timer.Stop()
	}
	keys, u.keys, u.timer = u.keys, nil, nil
	return keys
}

// save writes the records that have changed.
func (t *Tree) save() {
	t.unsaved.saving.Lock()
	defer t.unsaved.saving.Unlock()
	t.cache.Save(t.records(t.takeUnsaved()))
}

// records has nil for a page that has gone.
func (t *Tree) records(keys map[uint64]bool) map[uint64][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	records := map[uint64][]byte{}
	for key := range keys {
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
	t.unsaved.saving.Lock()
	defer t.unsaved.saving.Unlock()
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
				for b := range p.body.Load().blobs {
					live[b.ID] = true
				}
			}
		}
	})
	t.takeUnsaved()
	return t.cache.Purge(records, live)
}
