package admin

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
)

const digestBytes = 16

// IDList is any number of ids, as digests in a temporary file. They keep their order, so
// each stretch of the list is spread over all digests, as a store needs it to be.
type IDList struct {
	file   *os.File
	writer *bufio.Writer
	count  int64
}

// NewIDList returns an empty list.
func NewIDList(c *pipeline.Config) (*IDList, error) {
	file, err := newUnnamedFile(c)
	if err != nil {
		return nil, err
	}
	return &IDList{file: file, writer: bufio.NewWriterSize(file, 64<<10)}, nil
}

// newUnnamedFile returns a file of which even a kill leaves nothing behind.
func newUnnamedFile(c *pipeline.Config) (*os.File, error) {
	dir, remove, err := c.NewWorkspace()
	if err != nil {
		return nil, err
	}
	defer remove()
	return os.CreateTemp(dir, "ids")
}

// Add appends an id.
func (l *IDList) Add(id store.Digest) error {
	l.count++
	_, err := l.writer.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(l.writer.AvailableBuffer(), id.Hi), id.Lo))
	return noRoom(err)
}

// Close frees the file.
func (l *IDList) Close() { _ = l.file.Close() } // Nothing in it is wanted any more.

// Finish comes after the last Add, if several edits are to share the list.
func (l *IDList) Finish() error { return l.flush() }

// flush comes between the last Add and the first piece.
func (l *IDList) flush() error { return noRoom(l.writer.Flush()) }

func noRoom(err error) error {
	if err != nil {
		err = fmt.Errorf("the ids cannot be kept in a temporary file, which takes %d bytes for each; make room on that disk: %w", digestBytes, err)
	}
	return err
}

// piece returns up to size of the wanted ids, as entries like model. A cursor counts
// all ids before it. Several goroutines may call it at once.
func (l *IDList) piece(cursor uint64, size int, model store.Entry, wanted func(store.Digest) bool) (store.Piece, error) {
	next := int64(cursor)
	from := bufio.NewReaderSize(io.NewSectionReader(l.file, next*digestBytes, (l.count-next)*digestBytes), 64<<10)
	ids := make([]store.Entry, 0, min(int64(size), l.count-next))
	var packed [digestBytes]byte
	for ; next < l.count && len(ids) < size; next++ {
		if _, err := io.ReadFull(from, packed[:]); err != nil {
			return store.Piece{}, fmt.Errorf("reading the temporary file of ids: %w", err)
		}
		model.Digest = store.Digest{Hi: binary.BigEndian.Uint64(packed[:]), Lo: binary.BigEndian.Uint64(packed[8:])}
		if wanted(model.Digest) {
			ids = append(ids, model)
		}
	}
	return store.Piece{IDs: ids, Next: uint64(next), Done: 1 - float64(l.count-next)/float64(cmp.Or(l.count, 1))}, nil
}
