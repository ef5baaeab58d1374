package store

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"go.etcd.io/bbolt"
)

var bucketName = []byte("copy")

// file is the backend on disk. It is locked against other workers for as long as it is open.
type file struct {
	path   string
	handle *os.File

	mu sync.Mutex // releaseMapped comes from any goroutine
	db *bbolt.DB
	// reading stays open from one update to the next, since beginning a transaction costs more than a seek.
	reading *transaction
	size    int64 // as of the last transaction
	// stuck is set while bbolt holds a lock that a panic would leave held.
	stuck bool
}

// openFile opens or creates a file. If another worker has it, the error is bbolt's ErrTimeout.
func openFile(path string) (*file, error) {
	f := &file{path: path}
	err := guard(func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			Timeout: time.Nanosecond, NoSync: true, NoGrowSync: true, NoStatistics: true,
			PageSize: 4096, FreelistType: bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode os.FileMode) (handle *os.File, err error) {
				f.handle, err = os.OpenFile(name, flag, mode)
				return f.handle, err
			},
		})
		return err
	})
	if err != nil {
		_ = f.handle.Close() // a panic leaves it open
		return nil, err
	}
	return f, nil
}

// guard turns what bbolt does on a damaged file, a panic or a memory fault, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable page: %v", cause)
		}
	}()
	return use()
}

func (f *file) begin(writable bool) (*bbolt.Tx, error) {
	f.stuck = true
	tx, err := f.db.Begin(writable)
	f.stuck = false
	if err == nil {
		f.size = tx.Size()
	}
	return tx, err
}

func (f *file) view(read func(reader) error) error {
	defer releaseMapped()
	f.mu.Lock()
	defer f.mu.Unlock()
	return guard(func() error {
		if f.reading == nil {
			tx, err := f.begin(false)
			if err != nil {
				return err
			}
			f.reading = &transaction{file: f, tx: tx}
			f.reading.use(tx.Bucket(bucketName))
		}
		return read(f.reading)
	})
}

func (f *file) stopReading() {
	if f.reading != nil {
		_ = f.reading.tx.Rollback()
		f.reading = nil
	}
}

func (f *file) update(write func(writer) error) error {
	defer releaseMapped()
	f.mu.Lock()
	defer f.mu.Unlock()
	return guard(func() error {
		f.stopReading()
		tx, err := f.begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		bucket, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		bucket.FillPercent = 0.95
		t := &transaction{file: f, tx: tx}
		t.use(bucket)
		if err := write(t); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func (f *file) close(keep bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := guard(func() error {
		if f.stuck {
			return f.handle.Close()
		}
		f.stopReading()
		return f.db.Close()
	})
	f.db = nil
	if err != nil || f.stuck || !keep {
		_ = os.Remove(f.path)
	}
}

// transaction is a reader and, if it is writable, a writer.
type transaction struct {
	file   *file
	tx     *bbolt.Tx
	bucket *bbolt.Bucket
	cursor *bbolt.Cursor // nil in a new file
}

func (t *transaction) use(bucket *bbolt.Bucket) {
	t.bucket = bucket
	if bucket != nil {
		t.cursor = bucket.Cursor()
	}
}

func (t *transaction) seek(key []byte) (found, value []byte) {
	if t.cursor == nil {
		return nil, nil
	}
	found, value = t.cursor.Seek(key)
	noteMapped(t.file, value)
	return found, value
}

func (t *transaction) put(key, value []byte) error { return t.bucket.Put(key, value) }
func (t *transaction) delete(key []byte) error     { return t.bucket.Delete(key) }
