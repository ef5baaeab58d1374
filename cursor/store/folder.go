package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// A copy that nobody has open is deleted when it has been unused for this long.
	unusedAfter = 7 * 24 * time.Hour
	sweepEvery  = 24 * time.Hour
	// maxSlots is the number of workers that can hold the same partition's copy at once.
	maxSlots = 64

	copySuffix, runSuffix = ".db", ".sort"
)

// folder holds the copies of one topic: STATE_DIR/copies/TOPIC-CLUSTER/PARTITION.SLOT.db.
type folder string

// rootOf returns the parent of all folders.
func rootOf(stateDir string) (string, error) {
	if stateDir != "" {
		return filepath.Join(stateDir, "copies"), nil
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "nowstream", "copies"), err
}

func folderOf(opts Options, clusterID string) (folder, error) {
	root, err := rootOf(opts.Dir)
	if err != nil {
		return "", err
	}
	cluster := cmp.Or(clusterID, strings.Join(opts.Cluster.Config().Brokers, ","))
	// The hash also parts names that are too long, or that differ only in case.
	name := fmt.Sprintf("%.100s-%016x", opts.Topic, xxhash.Sum64String(cluster+"/"+opts.Topic))
	return folder(filepath.Join(root, name)), nil
}

func (d folder) root() string { return filepath.Dir(string(d)) }

// create makes the folder and a file in it, and tries again if the folder is deleted in between.
func (d folder) create(makeFile func() error) (err error) {
	for range 5 {
		err = os.MkdirAll(string(d), 0o700)
		if err == nil {
			err = os.Chmod(d.root(), 0o700)
		}
		if err == nil {
			err = makeFile()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// createTemp returns a file that has no name, so that a crash leaves nothing, except on Windows.
func (d folder) createTemp() (f *os.File, err error) {
	err = d.create(func() (err error) {
		f, err = os.CreateTemp(string(d), "*"+runSuffix)
		return err
	})
	if err == nil {
		_ = os.Remove(f.Name())
	}
	return f, err
}

// open returns the first file of a partition that no other worker has, replacing one that is unreadable.
func (d folder) open(partition int32) (f *file, err error) {
	for slot := range maxSlots {
		path := filepath.Join(string(d), fmt.Sprintf("%d.%d%s", partition, slot, copySuffix))
		err = d.create(func() (err error) {
			f, err = openFile(path)
			if err != nil && !errors.Is(err, bolterrors.ErrTimeout) && os.Remove(path) == nil {
				f, err = openFile(path)
			}
			return err
		})
		if !errors.Is(err, bolterrors.ErrTimeout) {
			break
		}
	}
	return f, err
}

var lastSweeps sync.Map // by root

// sweep deletes the unused copies of all topics, at most once a day. Age is all that it can go by,
// since a copy may belong to a cluster that this worker cannot ask.
func (d folder) sweep() {
	if last, ok := lastSweeps.Load(d.root()); ok && time.Since(last.(time.Time)) < sweepEvery {
		return
	}
	lastSweeps.Store(d.root(), time.Now())
	root := os.DirFS(d.root())
	names, _ := fs.Glob(root, "*-"+strings.Repeat("[0-9a-f]", 16)+"/*")
	for _, name := range names {
		info, err := fs.Stat(root, name)
		if suffix := filepath.Ext(name); err != nil || suffix != copySuffix && suffix != runSuffix || time.Since(info.ModTime()) < unusedAfter {
			continue
		}
		if path := filepath.Join(d.root(), name); !inUse(path) {
			_ = os.Remove(path)
			_ = os.Remove(filepath.Dir(path)) // if it is empty now
		}
	}
}

func inUse(path string) bool {
	return errors.Is(guard(func() error {
		db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
		if err != nil {
			return err
		}
		return db.Close()
	}), bolterrors.ErrTimeout)
}
