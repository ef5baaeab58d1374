package share

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

const (
	// chunkBytes of a file make a message of 700 kB, which a topic takes by default.
	chunkBytes = 512 << 10
	// chunkOverhead is room for a chunk's key, headers and other fields, beside the file's name and type.
	chunkOverhead = 1024
)

var errFileChanged = errors.New("the file is not the one that was begun")

// file is an attachment, published up to Offset.
type file struct {
	ID          string `json:"id"`
	Parent      ref    `json:"parent"`
	Name        string `json:"name"`
	ContentType string `json:"content_type"`
	// Size and Hash are as the instance lists them: -1 and empty if it does not.
	Size int64  `json:"size"`
	Hash string `json:"hash,omitempty"`

	Offset int64 `json:"offset,omitzero"`
	Chunks int   `json:"chunks,omitzero"`
	// Sum is the SHA-256 of the bytes before Offset.
	Sum string `json:"sum,omitempty"`
}

// chunk is the value of an attachment's message.
type chunk struct {
	ID          string `json:"sys_id"`
	ParentID    string `json:"parent_sys_id"`
	ParentTable string `json:"parent_table"`
	FileName    string `json:"file_name"`
	ContentType string `json:"content_type"`
	Size        int64  `json:"size"`
	Chunk       int    `json:"chunk"`
	Offset      int64  `json:"offset"`
	Last        bool   `json:"last"`
	// SHA256 is that of the whole file, in the last chunk.
	SHA256 string `json:"sha256,omitempty"`
	Data   []byte `json:"data"`
}

func newFile(row servicenow.Row, parent ref) file {
	size, err := strconv.ParseInt(row.Get("size_bytes"), 10, 64)
	if err != nil {
		size = -1
	}
	return file{ID: row.ID(), Parent: parent, Name: row.Get("file_name"), ContentType: row.Get("content_type"), Size: size, Hash: row.Get("hash")}
}

// transfer is the download of Files[0].
type transfer struct {
	run    *run
	file   *file
	stream config.Stream
	format *producer.ObjectFormat
	room   int // for a chunk's data
}

// download publishes the rest of the first file. One that is gone, refused or not as listed becomes a dead letter.
func download(ctx context.Context, r *run) error {
	at := r.at.Tables
	f := &at.Files[0]
	stream, format, err := r.objectFormat(withAttachments, builtIn[withAttachments].table)
	if err != nil {
		return err
	}
	x := transfer{run: r, file: f, stream: stream, format: format}
	const maxEscapeBytes = 6
	x.room = min(chunkBytes, (r.Cluster.MaxRecordBytes(x.stream.Topic)-chunkOverhead-maxEscapeBytes*len(f.Name+f.ContentType))/4*3)
	if x.room < 1 {
		return problem.Stopf("the messages of %s are too small for any part of a file", x.stream.Topic).Remedyf("raise the topic's max.message.bytes")
	}

	request := transport.Request{Path: "/attachment/" + url.PathEscape(f.ID) + "/file", Header: http.Header{"Accept": {"*/*"}}, Bulk: true, Streaming: true}
	err = r.client.Do(ctx, request, func(reply *transport.Reply) error { return x.read(ctx, reply.Body) })
	refusal, refused := errors.AsType[*transport.StatusError](err)
	switch {
	case errors.Is(err, errFileChanged):
		f.Offset, f.Chunks, f.Sum = 0, 0, ""
		return nil
	case refused && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusForbidden):
		x.abandon("the instance does not give the file: " + refusal.Error())
	case err != nil:
		return fmt.Errorf("download attachment %.64q: %w", f.ID, err)
	}
	at.Files = at.Files[1:]
	return r.commitIfDue(ctx)
}

// read may be called again after a broken reply. The API cannot start in the middle of a file,
// so what is published already is read past, and must hash as it did.
func (x transfer) read(ctx context.Context, body io.Reader) error {
	f, sum := x.file, sha256.New()
	content := bufio.NewReader(body)
	if _, err := io.CopyN(sum, content, f.Offset); err != nil && !isEnd(err) {
		return err
	}
	if f.Offset > 0 && hexOf(sum) != f.Sum {
		return errFileChanged
	}
	var data bytes.Buffer
	for {
		data.Reset()
		_, err := io.CopyN(io.MultiWriter(&data, sum), content, int64(x.room))
		if err == nil {
			_, err = content.Peek(1)
		}
		last := isEnd(err)
		if err != nil && !last {
			return err
		}
		if ended, err := x.add(data.Bytes(), hexOf(sum), last); ended || err != nil {
			return err
		}
		if err := x.run.commitIfDue(ctx); err != nil {
			return err
		}
	}
}

// isEnd tells the end of a reply from a connection that was cut.
func isEnd(err error) bool { return errors.Is(err, io.EOF) && !errors.Is(err, transport.ErrBadReply) }

func hexOf(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) }

// add adds the next chunk, and reports whether the file is dealt with.
func (x transfer) add(data []byte, sum string, last bool) (ended bool, err error) {
	f := x.file
	end := f.Offset + int64(len(data))
	c := chunk{
		ID: f.ID, ParentID: f.Parent.ID, ParentTable: f.Parent.Table, FileName: f.Name, ContentType: f.ContentType,
		Size: f.Size, Chunk: f.Chunks, Offset: f.Offset, Last: last, Data: data,
	}
	switch {
	case !last:
	case f.Size >= 0 && end != f.Size:
		x.abandon(fmt.Sprintf("the instance sent %d bytes of a file that it lists with %d", end, f.Size))
		return true, nil
	case len(f.Hash) == len(sum) && !strings.EqualFold(f.Hash, sum):
		x.abandon("the file does not have the SHA-256 that the instance lists")
		return true, nil
	default:
		c.Size, c.SHA256 = end, sum
	}
	object, err := json.Marshal(c)
	if err != nil || !x.run.addObject(x.format, x.stream, f.ID, object) {
		return true, err
	}
	x.run.nameParent(f.Parent)
	f.Offset, f.Chunks, f.Sum = end, f.Chunks+1, sum
	if last {
		x.run.at.Run.countRelated(withAttachments)
	}
	return last, nil
}

func (x transfer) abandon(reason string) {
	x.run.out.DeadLetter(x.stream, x.file.ID, config.Insert, reason)
}
