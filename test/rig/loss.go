package rig

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// StateDirs gives each of a test's workers a state_dir of its own.
type StateDirs struct {
	t    testing.TB
	root string
}

// NewStateDirs puts them in the test's temporary folder.
func NewStateDirs(t testing.TB) StateDirs { return StateDirs{t, t.TempDir()} }

func (d StateDirs) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// StateDir returns a worker's state_dir, which outlasts its restarts.
func (d StateDirs) StateDir(workerID string) string { return filepath.Join(d.root, workerID) }

// LoseState deletes a worker's state_dir, whether or not the worker runs.
func (d StateDirs) LoseState(workerID string) {
	d.t.Helper()
	// A running worker may be adding a file, so the folder is first moved out of its reach.
	if err := os.Rename(d.StateDir(workerID), filepath.Join(d.t.TempDir(), "lost")); !os.IsNotExist(err) {
		d.must(err)
	}
}

// DamageState replaces each file in a stopped worker's state_dir with what damage makes of it, and counts them.
func (d StateDirs) DamageState(workerID string, damage func(content []byte) []byte) (files int) {
	d.t.Helper()
	err := filepath.WalkDir(d.StateDir(workerID), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files++
		// A new file, since a crashed worker is still in this process and may have the old one mapped.
		if err := os.Remove(path); err != nil {
			return err
		}
		return os.WriteFile(path, damage(content), 0o600)
	})
	if !os.IsNotExist(err) {
		d.must(err)
	}
	return files
}

// DeleteTopic deletes a topic, which must exist. Messages then reads the next topic of that name.
func (r *Rig) DeleteTopic(topic string) {
	r.T.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Addr()), kgo.Dialer(r.Network.Dial))
	r.must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopic(context.Background(), topic)
	r.must(err)
	r.Forget(topic)
}
