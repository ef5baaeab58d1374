package store

import "github.com/tidwall/btree"

// backend is an ordered map, in a file or in memory. It serves one call at a time.
type backend interface {
	view(func(reader) error) error
	update(func(writer) error) error
	// close releases the backend, and deletes what it holds unless keep is set.
	close(keep bool)
}

type reader interface {
	// seek returns the first pair at or after key, or nils.
	seek(key []byte) (found, value []byte)
}

type writer interface {
	reader
	// put keeps value until the transaction ends, or for longer.
	put(key, value []byte) error
	delete(key []byte) error
}

// memory is the backend for a worker that has no folder to write to.
type memory struct{ pairs btree.Map[string, entry] }

func (m *memory) view(read func(reader) error) error    { return read(m) }
func (m *memory) update(write func(writer) error) error { return write(m) }
func (m *memory) close(bool)                            { m.pairs.Clear() }

func (m *memory) seek(key []byte) (found, value []byte) {
	m.pairs.Ascend(string(key), func(_ string, e entry) bool {
		found, value = e.key, e.value
		return false
	})
	return found, value
}

func (m *memory) put(key, value []byte) error {
	m.pairs.Set(string(key), entry{key, value})
	return nil
}

func (m *memory) delete(key []byte) error {
	m.pairs.Delete(string(key))
	return nil
}
