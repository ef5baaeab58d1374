package admin

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// The keys that Connect's clients add to every definition.
const (
	nameKey  = "name"
	classKey = "connector.class"
	tasksKey = "tasks.max"
)

const (
	settingsShape = `{"table": "incident", "fields": "number,state"}`
	maxKeys       = 1000
)

// settings is a definition as clients send it. A null value removes its key.
type settings map[string]*scalar

// scalar is a string, or like Connect the text of a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '"':
		return json.Unmarshal(text, (*string)(s))
	case '[':
		return errors.New("a setting's value is an array, but a list is one string with commas")
	case '{':
		return errors.New("a setting's value is an object, but settings are flat, with keys such as rename.number")
	}
	*s = scalar(text)
	return nil
}

// over returns base with the settings applied.
func (given settings) over(base map[string]string) map[string]string {
	flat := map[string]string{}
	maps.Copy(flat, base)
	for key, value := range given {
		if value == nil {
			delete(flat, key)
		} else {
			flat[key] = string(*value)
		}
	}
	return flat
}

// check returns the stream that a definition describes, or its mistakes. An error means that it could not tell.
func (s *server) check(ctx context.Context, name string, flat map[string]string) (config.Stream, []*config.SettingError, error) {
	if len(flat) > maxKeys {
		return config.Stream{}, nil, problem.Usagef("the definition has more than %d keys", maxKeys).Remedyf("put a stream that large in the workers' file")
	}
	checked, err := s.Backend.Config().StreamFromFlat(name, flat)
	found := append(connectMistakes(name, flat), problem.List(err)...)
	if len(found) == 0 {
		err := s.Backend.Validate(ctx, checked)
		if err != nil && !problem.IsFatal(err) {
			return checked, nil, err
		}
		found = problem.List(err)
	}
	var mistakes []*config.SettingError
	for _, err := range found {
		mistake, ok := errors.AsType[*config.SettingError](err)
		if !ok {
			mistake = &config.SettingError{Key: keyOf(err, flat), Err: err}
		}
		mistakes = append(mistakes, mistake)
	}
	return checked, mistakes, nil
}

// keyOf returns the key that a problem is about if the definition has that key, and otherwise "table".
func keyOf(err error, flat map[string]string) string {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		if _, given := flat[p.Setting]; given && p.Setting != "" {
			return p.Setting
		}
	}
	return "table"
}

// connectMistakes checks the keys that are Connect's, and no stream's.
func connectMistakes(name string, flat map[string]string) []error {
	var found []error
	add := func(key string, err error) { found = append(found, &config.SettingError{Key: key, Err: err}) }
	if given, ok := flat[nameKey]; ok && strings.TrimSpace(given) != name {
		add(nameKey, problem.Usagef("the name in the config is not the connector's, %.80q", name).Remedyf("make them the same"))
	}
	if class, ok := flat[classKey]; ok && !isPlugin(class) {
		add(classKey, problem.Usagef("%s names another plugin", classKey).Remedyf("use %s, or leave it out", pluginClass))
	}
	if tasks, ok := flat[tasksKey]; ok {
		if n, err := strconv.Atoi(strings.TrimSpace(tasks)); err != nil || n < 1 {
			add(tasksKey, problem.Usagef("%s is not a number above zero", tasksKey).Remedyf("use 1, or leave it out"))
		}
	}
	return found
}

func invalid(mistakes []*config.SettingError) error {
	lines := make([]string, len(mistakes))
	for i, mistake := range mistakes {
		lines[i] = mistake.Error()
	}
	return refusef(http.StatusBadRequest, "Connector configuration is invalid and contains the following %d error(s):\n%s", len(lines), strings.Join(lines, "\n"))
}
