package cursor

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Format is the version of the cursors and ledger entries that this release writes. A later one must still read every earlier format.
const Format = 2

// ErrNewer marks a value that a later release wrote.
var ErrNewer = errors.New("a later release wrote it")

const formatKey = `{"format":`

// Marshal encodes a struct of plain data, of a kind that has not changed since format 1.
func Marshal[T any](value T) []byte { return marshalAs(1, value) }

func marshalAs[T any](format int, value T) []byte {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("cursor: %T is not plain data: %v", value, err))
	}
	out := strconv.AppendInt(append(make([]byte, 0, len(formatKey)+2+len(body)), formatKey...), int64(format), 10)
	if len(body) > len("{}") {
		out = append(out, ',')
	}
	return append(out, body[1:]...)
}

// Unmarshal decodes what Marshal wrote. The version is judged first, since a newer format may not fit T at all.
func Unmarshal[T any](data []byte) (value T, err error) {
	err = checkFormat(data)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// checkFormat refuses a value of another format.
func checkFormat(data []byte) error {
	if n := len(formatKey); len(data) > n+1 && string(data[:n]) == formatKey && data[n] >= '1' && data[n] <= '0'+Format && data[n+1] == ',' {
		return nil
	}
	var envelope struct {
		Format int `json:"format"`
	}
	switch err := json.Unmarshal(data, &envelope); {
	case err != nil:
		return err
	case envelope.Format > Format:
		return fmt.Errorf("it has format %d and this release reads %d: %w", envelope.Format, Format, ErrNewer)
	case envelope.Format < 1:
		return errors.New("it has no format version")
	}
	return nil
}
