package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"agentfs/core/store"
)

// encoders are pooled so that an idle process does not keep their memory.
var encoders = sync.Pool{New: func() any {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2<<20)) // fails only for a bad option
	return e
}}

func encodeFrame(text []byte, buf *frameBuffer) []byte {
	e := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(e)
	return e.EncodeAll(text, buf[:0])
}

// MinCompressed is the least disk that a compressed file takes, with its parity.
const MinCompressed = 2 * block

// ErrChanged says that a file has changed while it was being compressed.
var ErrChanged = errors.New("it changed while it was being compressed")

// Compression is a compressed copy of a journal. It is begun and installed under
// the file's lock, and encoded in between, without it.
type Compression struct {
	head header
	last storedRecord
	content
	table   table
	scratch *store.File // has the frames
	stored  int64       // their size
}

// Compressible reports whether the journal lacks parity for its compressed text, or has
// enough uncompressed or hidden bytes to be worth encoding all of it again.
func (j *Journal) Compressible() bool {
	switch {
	case j.Verbatim() || j.damage != nil:
		return false
	case j.pack == nil:
		return j.stored > MinCompressed
	}
	return !j.pack.hasParity() || j.stored-j.pack.storedSize()+j.dead > block+j.pack.storedSize()/16
}

// CompressionSaving returns by how much the frames are smaller than their text.
func (j *Journal) CompressionSaving() int64 {
	if j.pack == nil {
		return 0
	}
	return max(0, j.pack.textSize()-j.pack.storedSize())
}

// BeginCompression notes what the file shows.
func (j *Journal) BeginCompression(f *store.File) *Compression {
	return &Compression{head: j.head, last: j.last, content: j.list(f)}
}

// textView returns the text for the frames, and fills in the table's parts.
func (c *Compression) textView() io.Reader {
	var readers []io.Reader
	var end int64
	for _, p := range c.pieces {
		if n := len(c.table.parts); n == 0 || p.off > end || c.table.parts[n-1].shown > 0 {
			c.table.parts = append(c.table.parts, part{hole: p.off - end})
		}
		if last := &c.table.parts[len(c.table.parts)-1]; p.blob == nil {
			last.text += p.length
			readers = append(readers, io.NewSectionReader(shifted{c.text, p.from}, 0, p.length))
		} else {
			last.shown, last.skip, last.blobSize, last.hash = p.length, p.from, p.blob.Size, p.blob.Hash
			readers = append(readers, bytes.NewReader([]byte(p.blob.Hash.Reference())))
		}
		end = p.off + p.length
	}
	return io.MultiReader(readers...)
}

// shifted reads from an offset on, which may be negative. Text that is missing is
// an error, and not the end.
type shifted struct {
	text io.ReaderAt
	by   int64
}

func (s shifted) ReadAt(p []byte, off int64) (int, error) {
	n, err := s.text.ReadAt(p, off+s.by)
	if errors.Is(err, io.EOF) {
		err = ErrChanged
	}
	return n, err
}

// Encode writes the frames to scratch, and checks that each decodes to its text.
// In the background it takes a quarter of one processor.
func (c *Compression) Encode(ctx context.Context, scratch *store.File, background bool) error {
	c.scratch = scratch
	source := c.textView()
	var turn sync.Mutex // guards source, rest and written
	var rest []byte     // text that was read for the frame before
	written := make(chan struct{})
	close(written)
	group, ctx := errgroup.WithContext(ctx)
	work := func() error {
		text, out, check := frameBuffers.Get().(*frameBuffer), frameBuffers.Get().(*frameBuffer), frameBuffers.Get().(*frameBuffer)
		defer func() { frameBuffers.Put(text); frameBuffers.Put(out); frameBuffers.Put(check) }()
		for ctx.Err() == nil {
			began := time.Now()
			turn.Lock()
			n, err := nextFrame(source, text[:frameSize], &rest)
			previous, done := written, make(chan struct{})
			written = done
			turn.Unlock()
			var stored []byte
			if err == nil && n > 0 {
				stored = encodeFrame(text[:n], out)
				if back, bad := decoder().DecodeAll(stored, check[:0]); bad != nil || !bytes.Equal(back, text[:n]) || len(stored) > maxStoredFrame {
					err = store.Errorf(syscall.EIO, "a frame did not decode to its text")
				}
			}
			<-previous
			if err == nil && n > 0 {
				err = scratch.WriteAllAt(stored, c.stored)
				c.table.frames, c.stored = append(c.table.frames, frame{size: int64(len(stored)), textSize: int64(n)}), c.stored+int64(len(stored))
			}
			close(done)
			if err != nil || n == 0 {
				return err
			}
			if background {
				time.Sleep(3 * min(time.Since(began), 50*time.Millisecond))
			}
		}
		return ctx.Err()
	}
	group.Go(work)
	for i := 1; i < workers() && !background && c.size > frameSize; i++ {
		group.Go(work)
	}
	return group.Wait()
}

// nextFrame fills buf, and ends it after a line if one ends near its end, so that
// damage to one frame costs no line of another. rest carries over what follows.
func nextFrame(source io.Reader, buf []byte, rest *[]byte) (int, error) {
	n := copy(buf, *rest)
	more, err := io.ReadFull(source, buf[n:])
	if n, *rest = n+more, (*rest)[:0]; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return n, nil
	}
	if end := bytes.LastIndexByte(buf[:n], '\n') + 1; end > n/8*7 {
		*rest, n = append(*rest, buf[end:n]...), end
	}
	return n, err
}

func skipHeader(table storedRecord) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, skipMagic), uint32(table.next()+recordSize-table.at))
}

// layOut is a chain of the frames, their table, their parity, and an empty record for appends.
func (c *Compression) layOut(f *store.File, at int64) (header, int64, error) {
	if len(c.table.frames) == 0 { // it is all a hole
		return c.content.layOut(f, at)
	}
	table := c.table.encode()
	if len(table) > maxTable {
		return header{}, 0, store.Errorf(syscall.EFBIG, "it has too many images and holes to be compressed")
	}
	first := storedRecord{record{Flags: flagMore | flagTable, Size: c.size, Text: 2 * int64(len(table))}, at + c.stored + skipSize}
	if _, ok := decodeTable(table, first); !ok {
		return header{}, 0, store.Errorf(syscall.EIO, "the table of its compressed text does not add up")
	}
	protected := parityRange{Salt: rand.Uint64(), First: first.at, From: at, To: first.textEnd()}
	first.Text += protected.sectionSize()
	first.BlobSize = uint32(protected.sectionSize())
	last := storedRecord{record{Offset: c.size, Size: c.size}, first.next()}
	d := &draft{f: f, salt: protected.Salt, records: []storedRecord{first, last}}
	if f != nil {
		buf := frameBuffers.Get().(*frameBuffer)
		defer frameBuffers.Put(buf)
		for done := int64(0); done < c.stored && d.err == nil; done += frameSize {
			data := buf[:min(frameSize, c.stored-done)]
			_, d.err = c.scratch.ReadAt(data, done)
			d.write(data, at+done)
		}
		d.write(slices.Concat(first.encode(skipHeader(first), d.salt), table, table), first.at-skipSize)
		if d.err == nil {
			var p parity
			p, d.err = computeParity(f, protected)
			d.write(p.encode(), protected.To)
		}
	}
	return header{Flags: headCompressed | headParity, Salt: d.salt, First: first.at, Hint: last.at}, last.textEnd(), d.finish()
}

// Unchanged reports whether the file is as it was when c was begun.
func (j *Journal) Unchanged(c *Compression) bool {
	return j.head.Salt == c.head.Salt && j.last == c.last
}

// Improves reports whether c would take fewer blocks than the file does, or add the parity
// that its compressed text lacks.
func (j *Journal) Improves(c *Compression) bool {
	_, size, err := c.layOut(nil, firstRecord)
	return err == nil && (OnDisk(size) < OnDisk(j.stored) || j.pack != nil && !j.pack.hasParity())
}

// Install makes c the file's chain, whole or not at all. The header keeps the
// given mtime, which a kill could leave no moment to set again.
func (j *Journal) Install(f *store.File, c *Compression, mtime time.Time) error {
	if !time.Unix(0, mtime.UnixNano()).Equal(mtime) { // after the year 2262
		return j.install(f, c.layOut, 0, f.Sync)
	}
	before, head := j.head, j.head
	head.Flags, head.Hint = head.Flags|headKeepsTime, mtime.UnixNano()
	if err := j.setHeader(f, head); err != nil {
		return err
	}
	err := j.install(f, c.layOut, head.Hint, f.Sync)
	if err != nil && j.head == head {
		_ = j.setHeader(f, before)
	}
	return err
}

// InstallUnsynced is Install for a file that a power cut may destroy. It moves the mtime.
func (j *Journal) InstallUnsynced(f *store.File, c *Compression) error {
	return j.install(f, c.layOut, 0, func() error { return nil })
}
