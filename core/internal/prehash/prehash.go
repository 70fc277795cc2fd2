// Package prehash hashes an image on another core while its line is still
// arriving. It only guesses where the image is: what it has hashed counts for
// nothing unless the content to be stored starts with those very bytes.
package prehash

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"agentfs/core/internal/b64"
)

const (
	// minText is the least that is worth waking a core for.
	minText = 16 << 10
	// maxData and maxRuns bound the memory of all guesses.
	maxData = 4 << 20
	maxRuns = 4
)

// starts has the hashed starts of recent images. A repeat is compared with its
// blob, and needs no SHA-256.
var (
	starts    [4096]atomic.Uint64
	startSeed = maphash.MakeSeed()
)

func isRepeat(text []byte) bool {
	start := maphash.Bytes(startSeed, text[:minText])
	return starts[start%uint64(len(starts))].Swap(start) == start
}

// Guess follows one unfinished line. The zero value is ready, and it is for one
// goroutine at a time.
type Guess struct {
	run  *run
	next int  // where the run goes on in the line
	done bool // with this line
}

// run is the decoded start of a string, and the hashing of it.
type run struct {
	digest  hash.Hash
	hashing sync.WaitGroup

	mu     sync.Mutex // guards the rest
	data   []byte
	hashed int
	busy   bool
}

var (
	runs  = sync.Pool{New: func() any { return &run{digest: sha256.New(), data: make([]byte, 0, maxData)} }}
	slots = make(chan struct{}, maxRuns)
)

// newRun returns nil if too many are under way.
func newRun() *run {
	select {
	case slots <- struct{}{}:
		return runs.Get().(*run)
	default:
		return nil
	}
}

// See takes the line as far as it has come.
func (g *Guess) See(line []byte) {
	if g.done || len(line)-g.next < minText {
		return
	}
	for g.run == nil {
		quote := bytes.IndexByte(line[g.next:], '"')
		if quote >= 0 {
			g.next += quote + 1
			continue
		}
		if len(line)-g.next < minText {
			return
		}
		if !isRepeat(line[g.next:]) {
			g.run = newRun()
		}
		if g.done = g.run == nil; g.done {
			return
		}
	}
	text := line[g.next:]
	text = text[:len(text)/4*4]
	g.next += len(text)
	g.done = !g.run.add(text)
}

// add reports whether text was base64, and had room.
func (r *run) add(text []byte) bool {
	room := r.data[len(r.data):]
	if len(text) > cap(room) {
		return false
	}
	decoded, ok := b64.Decode(room, text)
	if !ok {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.data = r.data[:len(r.data)+len(decoded)]; !r.busy {
		r.busy = true
		r.hashing.Go(r.catchUp)
	}
	return true
}

func (r *run) catchUp() {
	for {
		r.mu.Lock()
		fresh := r.data[r.hashed:]
		r.hashed, r.busy = len(r.data), len(fresh) > 0
		r.mu.Unlock()
		if len(fresh) == 0 {
			return
		}
		r.digest.Write(fresh)
	}
}

// Finish reports whether data starts with what was guessed, which for a nil Guess
// it does not. If so it calls meanwhile, and returns data's SHA-256 for little
// more than the cost of its end.
func (g *Guess) Finish(data []byte, meanwhile func()) (sum [sha256.Size]byte, ok bool) {
	if g == nil || g.run == nil || len(g.run.data) == 0 || !bytes.HasPrefix(data, g.run.data) {
		return sum, false
	}
	r := g.run
	g.run, g.done = nil, true
	defer r.recycle()
	meanwhile()
	r.hashing.Wait()
	r.digest.Write(data[len(r.data):])
	r.digest.Sum(sum[:0])
	return sum, true
}

// Reset prepares for another line.
func (g *Guess) Reset() {
	if g.run != nil {
		g.run.recycle()
	}
	*g = Guess{}
}

func (r *run) recycle() {
	r.hashing.Wait()
	r.digest.Reset()
	r.data, r.hashed = r.data[:0], 0
	runs.Put(r)
	<-slots
}
