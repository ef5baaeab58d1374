package schema

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

func TestEveryFormatOfTheSettingHasACodec(t *testing.T) {
	setting, _ := reflect.TypeFor[config.Stream]().FieldByName("Format")
	choices := strings.Split(setting.Tag.Get("choices"), ",")
	slices.Sort(choices)
	if names := slices.Sorted(maps.Keys(formats)); !slices.Equal(names, choices) {
		t.Errorf("the setting offers %v, and there are codecs for %v", choices, names)
	}
}

// TestCodecs holds every format to the contract of Codec.
func TestCodecs(t *testing.T) {
	fields := []Field{{Name: "sys_id", Required: true}, {Name: "a.note"}, {Name: "count", Kind: Integer}, {Name: "due", Kind: Date}, {Name: "empty"}}
	values := []Value{{Text: []byte("a1")}, {Text: []byte(`say "hi"`)}, {Text: []byte("12")}, {Text: []byte("soon")}, {Null: true}}
	for name := range formats {
		t.Run(name, func(t *testing.T) {
			serde, err := NewSerde(Spec{Stream: config.Stream{Format: name, Table: "incident"}, Topic: "incident", Fields: fields})
			if err != nil {
				t.Fatal(err)
			}
			if needs := (config.Stream{Format: name}).NeedsRegistry(); needs != (formats[name].columns != nil) {
				t.Errorf("NeedsRegistry is %v, and a format lists its columns only if it is true", needs)
			}
			expect := func(encoded []byte, want map[string]string) {
				t.Helper()
				members, err := serde.Decode(t.Context(), nil, encoded)
				got := map[string]string{}
				for _, member := range members {
					if string(member.JSON) != "null" {
						got[member.Field] = string(member.JSON)
					}
				}
				if err != nil || !maps.Equal(got, want) {
					t.Errorf("decoded %v, %v; want %v", got, err, want)
				}
			}
			expect(serde.Encode(nil, &Message{Action: config.Delete, Values: values[:1]}), map[string]string{"sys_id": `"a1"`})
			m := &Message{Action: config.Insert, Values: values}
			encoded := serde.Encode(nil, m)
			expect(encoded, map[string]string{"sys_id": `"a1"`, "a.note": `"say \"hi\""`, "count": "12"})
			if !slices.Equal(m.Unfit, []int{3}) {
				t.Errorf("the unfit values are %v", m.Unfit)
			}
			for _, malformed := range [][]byte{nil, encoded[:len(encoded)-1], append(slices.Clone(encoded), 'x')} {
				if _, err := serde.Decode(t.Context(), nil, malformed); !errors.Is(err, ErrUndecodable) {
					t.Errorf("%q gives %v", malformed, err)
				}
			}
		})
	}
}
