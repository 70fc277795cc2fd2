package cache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
)

var recordsBucket = []byte("records")

const (
	// lockWait is how long another process may hold the database. After that this
	// one does without it for lockBackoff, since the other may have been stopped.
	lockWait    = time.Second
	lockBackoff = 10 * time.Second
)

// transact runs do on the records. The database is open only meanwhile, since bbolt
// locks out other processes. One that turns out to be damaged is removed.
func (c *Cache) transact(write bool, do func(*bbolt.Bucket) error) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.busyUntil) {
		return
	}
	name := filepath.Join(c.dir, "index")
	if _, err := os.Stat(name); err != nil && (!write || c.create() != nil) {
		return
	}
	switch err := useDatabase(name, write, do); {
	case errors.Is(err, bbolterrors.ErrTimeout):
		c.busyUntil = time.Now().Add(lockBackoff)
	case err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EMFILE):
		_ = os.RemoveAll(name)
	}
}

func useDatabase(name string, write bool, do func(*bbolt.Bucket) error) (err error) {
	// bbolt maps the file and trusts it, so damage shows as a panic or a fault.
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.Join(fmt.Errorf("damaged: %v", cause), file.Close())
		}
	}()
	open := func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	db, err := bbolt.Open(name, 0o600, &bbolt.Options{ReadOnly: !write, Timeout: lockWait, OpenFile: open})
	if err != nil {
		return err
	}
	db.AllocSize = 64 << 10 // by default the file doubles
	// After a panic nothing is rolled back or unmapped, since bbolt's own locks may be held.
	tx, err := db.Begin(write)
	if err != nil {
		return errors.Join(err, db.Close())
	}
	b := tx.Bucket(recordsBucket)
	if b == nil && write {
		b, err = tx.CreateBucket(recordsBucket)
	}
	if b != nil {
		if first, _ := b.Cursor().First(); first == nil { // filled in the order of the keys
			b.FillPercent = 0.9
		}
		err = do(b)
	}
	if write && err == nil {
		err = tx.Commit()
	} else {
		err = errors.Join(err, tx.Rollback())
	}
	return errors.Join(err, db.Close())
}

// seal appends a checksum of the key and the value, since bbolt has none.
func seal(dst, key, value []byte) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, value...), checksum(key, value))
}

func unseal(key, sealed []byte) (value []byte, ok bool) {
	n := len(sealed) - crc32.Size
	if n < 0 {
		return nil, false
	}
	return sealed[:n], binary.LittleEndian.Uint32(sealed[n:]) == checksum(key, sealed[:n])
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func keyOf(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// Records passes on every record. A value is valid only during the call.
func (c *Cache) Records(each func(key uint64, value []byte)) {
	c.transact(false, func(b *bbolt.Bucket) error {
		return b.ForEach(func(key, sealed []byte) error {
			if value, ok := unseal(key, sealed); ok && len(key) == 8 {
				each(binary.BigEndian.Uint64(key), value)
			}
			return nil
		})
	})
}

// Record is Records for one key.
func (c *Cache) Record(key uint64, use func(value []byte)) {
	c.transact(false, func(b *bbolt.Bucket) error {
		if value, ok := unseal(keyOf(key), b.Get(keyOf(key))); ok {
			use(value)
		}
		return nil
	})
}

// Save stores records, and deletes those that are nil.
func (c *Cache) Save(records map[uint64][]byte) {
	if len(records) == 0 {
		return
	}
	c.transact(true, func(b *bbolt.Bucket) (err error) {
		for _, n := range slices.Sorted(maps.Keys(records)) {
			if key := keyOf(n); records[n] == nil {
				err = errors.Join(err, b.Delete(key))
			} else {
				err = errors.Join(err, b.Put(key, seal(nil, key, records[n])))
			}
		}
		return err
	})
}

// Rewrite makes the database anew, which leaves out what it has in its free pages.
func (c *Cache) Rewrite(records map[uint64][]byte) error {
	c.mu.Lock()
	err := os.RemoveAll(filepath.Join(c.dir, "index"))
	c.mu.Unlock()
	c.Save(records)
	return err
}
