package config

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/nowstream/nowstream/internal/problem"
)

// set stores a setting given as text, as the file, the environment and the API all give it.
// Empty text clears a setting that has neither a default nor a choice, and leaves any other as it is.
func (d declaration) set(v reflect.Value, text string) error {
	word := strings.TrimSpace(text)
	switch {
	case d.off && strings.EqualFold(cmp.Or(word, d.fallback), Off):
		v.SetZero()
		return nil
	case word == "" && (d.fallback != "" || d.kind == kindText && d.choices != nil):
		return nil
	}
	return parseInto(v, text)
}

func parseInto(v reflect.Value, text string) error {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		if v.Elem().Kind() == reflect.String {
			v.Elem().SetString(strings.Trim(text, "\r\n")) // a separator may be a space
			return nil
		}
		v = v.Elem()
	}
	word := strings.TrimSpace(text)
	switch kindOf(v.Type()) {
	case kindSecret:
		v.Set(reflect.ValueOf(NewSecret(strings.Trim(text, "\r\n"))))
	case kindBool:
		on, err := parseBool(word)
		if err != nil {
			return err
		}
		v.SetBool(on)
	case kindNumber:
		n, err := strconv.Atoi(word)
		if err != nil {
			return problem.Usagef("%s is not a whole number", problem.Quote(word)).Remedyf("write digits only, as in 1000")
		}
		v.SetInt(int64(n))
	case kindDuration:
		duration, err := parseDuration(word)
		if err != nil {
			return err
		}
		v.SetInt(int64(duration))
	case kindList:
		return parseList(v, splitList(word))
	case kindMap:
		return parseMap(v, word)
	default:
		return parseText(v, word)
	}
	return nil
}

func parseText(v reflect.Value, word string) error {
	if word == "" {
		v.SetZero()
		return nil
	}
	if custom, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(word))
	}
	v.SetString(word)
	return nil
}

func parseBool(word string) (bool, error) {
	switch strings.ToLower(word) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, problem.Usagef("%s is neither true nor false", problem.Quote(word)).Remedyf("write true or false")
}

// parseDuration reads a duration such as 90s, 1h30m or 1d.
func parseDuration(text string) (time.Duration, error) {
	duration, err := str2duration.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err == nil {
		return duration, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return 0, problem.Usagef("%s has no unit", text).Remedyf("write %[1]ss for seconds, %[1]sm for minutes or %[1]sms for milliseconds", text)
	}
	return 0, problem.Usagef("%s is not a duration", problem.Quote(text)).Remedyf("write a number and ms, s, m, h, d or w, as in 90s or 1h30m")
}

func splitList(text string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseList(v reflect.Value, items []string) error {
	list := reflect.MakeSlice(v.Type(), len(items), len(items))
	for i, item := range items {
		if err := parseInto(list.Index(i), item); err != nil {
			return err
		}
	}
	v.Set(list)
	return nil
}

// parseMap reads name=value pairs. Its error shows none of them, since they may be secrets.
func parseMap(v reflect.Value, text string) error {
	entries := reflect.MakeMap(v.Type())
	for _, pair := range splitList(text) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return problem.Usagef("an entry has no name").
				Remedyf(`write name=value,name=value, or {"name": "value"} if a value holds a comma`)
		}
		if err := setEntry(entries, strings.TrimSpace(name), value); err != nil {
			return err
		}
	}
	v.Set(entries)
	return nil
}

func setEntry(entries reflect.Value, name, text string) error {
	value := reflect.New(entries.Type().Elem()).Elem()
	if base, inFile := strings.CutSuffix(name, fileSuffix); inFile && kindOf(value.Type()) == kindSecret {
		name = base
		setSecretFile(value, text)
	} else if err := parseInto(value, text); err != nil {
		return err
	}
	entries.SetMapIndex(reflect.ValueOf(name), value)
	return nil
}

func setSecretFile(v reflect.Value, path string) {
	v.Set(reflect.ValueOf(NewFileSecret(strings.TrimSpace(path))))
}

// format writes a value as set reads it.
func (d declaration) format(v reflect.Value) string {
	if d.off && v.IsZero() {
		return Off
	}
	switch value := reflect.Indirect(v).Interface().(type) {
	case time.Duration:
		return str2duration.String(value)
	case []string:
		return strings.Join(value, ",")
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // Time and Window can write whatever they have read
		return string(text)
	default:
		return fmt.Sprint(value)
	}
}
