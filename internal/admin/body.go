package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/nowstream/nowstream/internal/problem"
)

// refusal is an error with the status code that it is answered with.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refusef(code int, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

var errNoRoute = refusef(http.StatusNotFound, "HTTP 404 Not Found")

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	answer, refused := errors.AsType[*refusal](err)
	switch {
	case refused:
	case problem.IsUsage(err):
		answer = &refusal{http.StatusBadRequest, err.Error()}
	default:
		answer = &refusal{http.StatusInternalServerError, problem.Plain(err)}
		s.Log.Warn("API request failed", "method", r.Method, "path", r.URL.Path, "cause", err)
	}
	if answer.Code == http.StatusUnauthorized {
		// A Basic challenge would make a browser ask for a user's name, in a dialog of its own.
		w.Header().Set("WWW-Authenticate", `Bearer realm="nowstream"`)
	}
	_ = reply(w, answer.Code, answer) // A number and a string always encode.
}

// reply fails only before anything is written.
func reply[T any](w http.ResponseWriter, code int, body T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // Queries are full of < and >, and no browser takes this type for a page.
	if err := encoder.Encode(body); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = text.WriteTo(w) // A reader that left needs no answer.
	return nil
}

func replyEmpty(w http.ResponseWriter, code int) error {
	w.WriteHeader(code)
	return nil
}

type message struct {
	Message string `json:"message"`
}

// decode reads a JSON body of the given shape. An empty body is the zero value.
func decode[T any](r *http.Request, shape string) (body T, err error) {
	text, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, refusef(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes; send less at a time", maxBodyBytes)
	} else if err != nil {
		return body, problem.Usagef("read the body: %w", err).Remedyf("send it again")
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) == 0 {
		return body, nil
	}
	return parse[T](text, shape)
}

// parse refuses an unknown key, since a misspelt one could turn a narrow request into a wide one.
func parse[T any](text []byte, shape string) (body T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("unexpected %s at .%s", mistyped.Value, mistyped.Field) // Its own text names Go types.
	} else if err == nil && decoder.InputOffset() < int64(len(text)) {
		err = errors.New("more follows the first JSON value")
	}
	if err != nil {
		return body, problem.Usagef("cannot use the body: %w", err).Remedyf("send JSON such as %s", shape)
	}
	return body, nil
}
