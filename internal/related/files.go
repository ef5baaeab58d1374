package related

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

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

const (
	// chunkBytes of a file make a message of 700 kB, which a topic takes by default.
	chunkBytes = 512 << 10
	// chunkOverhead is room for a chunk's headers and other fields, beside its key and the file's name and type.
	chunkOverhead = 1024
)

var fileColumns = []string{"file_name", "content_type", "size_bytes", "hash", "state"}

var errFileChanged = errors.New("the file is not the one that was begun")

// File is an attachment, and how much of it is published.
type File struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	ContentType string `json:"content_type"`
	// Size and Hash are as the instance lists them: -1 and empty if it does not.
	Size int64  `json:"size"`
	Hash string `json:"hash,omitempty"`
	cursor.FileProgress
}

// Availability says whether a file's bytes may be published.
type Availability uint8

// The availabilities.
const (
	Available Availability = iota
	// Pending files wait for the instance's virus scan.
	Pending
	// Unavailable files have failed that scan, or are the image in a column that is hidden.
	Unavailable
)

// FileOf describes a row of sys_attachment. The dictionary must be checked between its read and this.
func (p *Plan) FileOf(row servicenow.Row) (File, Availability) {
	size, err := strconv.ParseInt(row.Get("size_bytes"), 10, 64)
	if err != nil {
		size = -1
	}
	f := File{ID: row.ID(), Name: p.quote(row, "file_name"), ContentType: p.quote(row, "content_type"), Size: size, Hash: row.Get("hash")}
	class, isImage := strings.CutPrefix(row.Get(p.Owner), imagePrefix)
	column := row.Get("file_name")
	if isImage && (Hides(p.Settings, column, true) || max(p.Instance.Catalog.RuleOn(class, column).Action, p.Parent.Table.Rule(column).Action) != discovery.Publish) {
		return f, Unavailable
	}
	switch row.Get("state") {
	case "", "available", "available_conditionally":
		return f, Available
	case "pending":
		return f, Pending
	}
	return f, Unavailable
}

// attachment is the value of a delete, and the start of a chunk's.
type attachment struct {
	ID          string `json:"sys_id"`
	ParentID    string `json:"parent_sys_id"`
	ParentTable string `json:"parent_table"`
}

// chunk is the value of an attachment's message.
type chunk struct {
	attachment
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

// AddDelete adds the message that says that a file is gone.
func (p *Plan) AddDelete(out *producer.Outbox, id string, parent producer.Parent, change producer.Change) error {
	object, err := json.Marshal(attachment{id, parent.ID, parent.Table})
	if err != nil {
		return err
	}
	change.Action = config.Delete
	message, err := out.EncodeObject(p.objects, id, object, change)
	if err != nil {
		return err
	}
	return out.AddRelated(producer.WithReason(message, change.Reason), parent)
}

// Download is the publishing of one file.
type Download struct {
	Client *servicenow.Client
	// File moves on with each chunk.
	File   *File
	Parent producer.Parent
	Change producer.Change
	// MaxBytes is the largest message that the topic takes.
	MaxBytes int
	// Outbox returns the one that is open, and Added may commit it with the file's progress, after each chunk but the last.
	Outbox func() *producer.Outbox
	Added  func(context.Context) error
}

// transfer is a download under way.
type transfer struct {
	Download
	format *producer.ObjectFormat
	room   int // for a chunk's data
	// failure says why the file has no last chunk.
	failure string
}

// Download publishes the rest of a file. For one that is gone, refused or not as listed, it returns the reason for a dead letter.
func (p *Plan) Download(ctx context.Context, d Download) (failure string, err error) {
	const maxEscapeBytes = 6
	f := d.File
	x := &transfer{Download: d, format: p.objects}
	x.room = min(chunkBytes, (d.MaxBytes-chunkOverhead-len(d.Parent.Key)-maxEscapeBytes*len(f.Name+f.ContentType))/4*3)
	if x.room < 1 {
		return "", problem.Stopf("the messages of %s are too small for any part of a file", p.Stream.Topic).Remedyf("raise the topic's max.message.bytes")
	}
	request := fileRequest(f.ID)
	read := func(reply *transport.Reply) error { return x.read(ctx, reply.Body) }
	err = d.Client.Do(ctx, request, read)
	if errors.Is(err, errFileChanged) {
		f.FileProgress = cursor.FileProgress{}
		err = d.Client.Do(ctx, request, read)
	}
	refusal, refused := errors.AsType[*transport.StatusError](err)
	switch {
	case errors.Is(err, errFileChanged):
		return "the instance gives other bytes each time that the file is read", nil
	case refused && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusForbidden):
		return "the instance does not give the file: " + refusal.Error(), nil
	case err != nil:
		return "", fmt.Errorf("download attachment %.64q: %w", f.ID, err)
	}
	return x.failure, nil
}

func fileRequest(id string) transport.Request {
	return transport.Request{Path: "/attachment/" + url.PathEscape(id) + "/file", Header: http.Header{"Accept": {"*/*"}}, Bulk: true, Streaming: true}
}

// TryDownload asks for a file, and reads none of it.
func TryDownload(ctx context.Context, client *servicenow.Client, id string) error {
	err := client.Do(ctx, fileRequest(id), func(*transport.Reply) error { return nil })
	if _, refused := errors.AsType[*transport.StatusError](err); refused {
		return problem.Stopf("download attachment %.64q: %w", id, err).Remedyf("allow the user GET /api/now/attachment (the Attachment API)")
	}
	return err
}

// read may be called again after a broken reply. The API cannot start in the middle of a file,
// so what is published already is read past, and must hash as it did.
func (x *transfer) read(ctx context.Context, body io.Reader) error {
	f, sum := x.File, sha256.New()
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
		x.failure = x.add(data.Bytes(), hexOf(sum), last)
		if x.failure != "" || last {
			return nil
		}
		if err := x.Added(ctx); err != nil {
			return err
		}
	}
}

// isEnd tells the end of a reply from a connection that was cut.
func isEnd(err error) bool { return errors.Is(err, io.EOF) && !errors.Is(err, transport.ErrBadReply) }

func hexOf(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) }

// add adds the next chunk, or says why it cannot.
func (x *transfer) add(data []byte, sum string, last bool) (failure string) {
	f := x.File
	end := f.Offset + int64(len(data))
	c := chunk{
		attachment: attachment{f.ID, x.Parent.ID, x.Parent.Table}, FileName: f.Name, ContentType: f.ContentType,
		Size: f.Size, Chunk: f.Chunks, Offset: f.Offset, Last: last, Data: data,
	}
	switch {
	case !last:
	case f.Size >= 0 && end != f.Size:
		return fmt.Sprintf("the instance sent %d bytes of a file that it lists with %d", end, f.Size)
	case len(f.Hash) == len(sum) && !strings.EqualFold(f.Hash, sum):
		return "the file does not have the SHA-256 that the instance lists"
	default:
		c.Size, c.SHA256 = end, sum
	}
	if err := x.addChunk(c); err != nil {
		return err.Error()
	}
	f.FileProgress = cursor.FileProgress{Offset: end, Chunks: f.Chunks + 1, Sum: sum}
	return ""
}

func (x *transfer) addChunk(c chunk) error {
	object, err := json.Marshal(c)
	if err != nil {
		return err
	}
	out := x.Outbox()
	message, err := out.EncodeObject(x.format, x.File.ID, object, x.Change)
	if err != nil {
		return err
	}
	return out.AddRelated(message, x.Parent)
}

// IsLastChunk reports whether a message of the topic ends its file.
func IsLastChunk(value []byte) bool {
	var c struct {
		Last bool `json:"last"`
	}
	return json.Unmarshal(value, &c) == nil && c.Last
}
