package producer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/schema"
)

func keyedHash(text string) string {
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func TestTransformsShapeValueAndSchema(t *testing.T) {
	spec := sampleSpec(config.Stream{
		KeyField: "code", Headers: []string{"urgent", "number"},
		ExcludeFields: []string{"description", "score", "hours", "cost", "due", "opened_at", "starts", "caller_id", "caller_id.email", "assigned_to"},
		Transforms: config.Transforms{
			SkipIf: `!active`,
			Set: map[string]string{
				"code": `lower(number)`, "urgent": `state < 3`, "state": `state * 10`, "half": `hours / 2`,
				"deadline": `opened_at + duration("36h")`, "domain": `split(caller_id.email, "@")[1]`,
			},
			Rename: map[string]string{"number": "active", "active": "open", "half": "half hours"},
		},
	})
	records := encodeRows(t, spec, fullRow, sampleRow{"sys_id": "a2", "active": "false", "state": "1", "hours": "1", "opened_at": "2025-01-01 00:00:00", "caller_id.email": "@"})
	if records[1] != nil {
		t.Error("skip_if let a row through")
	}
	asAvro, err := schema.NewSerde(schema.Spec{Stream: config.Stream{Table: "incident", Format: config.Avro}, Fields: mustFormat(t, spec).Fields()})
	if err != nil {
		t.Fatal(err)
	}
	matchGolden(t, "transforms.txt", transcript(records[0])+asAvro.Schema()+"\n")
}

func TestMaskedValuesAppearNowhere(t *testing.T) {
	row := sampleRow{"sys_id": "a1", "caller_id": "SECRET1|SECRET2", "caller_id.email": "SECRET3", "state": "SECRET4|SECRET5", "number": "SECRET6"}
	for _, how := range []string{config.MaskHash, config.MaskBlank} {
		for _, s := range []config.Stream{{}, {Values: config.Raw}, {Format: config.Avro}, {Format: config.Avro, Values: config.Raw}} {
			s.KeyField, s.Headers, s.DisplayValues = "caller_id", []string{"caller_id", "caller_id.email", "state"}, []string{"caller_id", "state"}
			s.Transforms = config.Transforms{
				SkipIf:  `caller_id.email != "SECRET3"`,
				Set:     map[string]string{"copy": `caller_id.email + string(state)`, "number": `lower(number)`},
				Rename:  map[string]string{"caller_id": "who"},
				Mask:    map[string]string{"caller_id": how, "state": how, "number": how},
				MaskKey: config.NewSecret("key"),
			}
			record := encodeRows(t, sampleSpec(s), row)[0]
			if record == nil {
				t.Fatal("skip_if must see the real value")
			}
			text := transcript(record)
			if strings.Contains(strings.ToUpper(text), "SECRET") || strings.Contains(text, HeaderUnparsed) {
				t.Errorf("%s leaks:\n%s", how, text)
			}
			wantKey, wantHeader := "a1", ""
			if how == config.MaskHash {
				wantKey, wantHeader = keyedHash("SECRET1"), keyedHash("SECRET1")+":"+keyedHash("SECRET2")
			}
			if string(record.Key) != wantKey || headerText(record, "caller_id") != wantHeader || strings.Contains(text, keyedHash("secret6")) != (how == config.MaskHash) {
				t.Errorf("%s:\n%s", how, text)
			}
		}
	}
}

func TestFailedExpressionHoldsNoValue(t *testing.T) {
	spec := sampleSpec(config.Stream{Transforms: config.Transforms{Set: map[string]string{"n": `int(number)`}}})
	record, err := mustFormat(t, spec).Draft(new(Buffer), parseRows(t, spec.Selection, fullRow)[0]).Encode(sampleChange)
	if record != nil || err == nil || err.Error() != "set.n failed at character 1" {
		t.Errorf("got %v, %v", record, err)
	}
}

func TestObjects(t *testing.T) {
	const item = `{ "id": 12345678901234567890, "n": 2, "user": {"email": "a@b", "tags": [{"t": "x"}]}, "html": "<b>" }`
	for _, c := range []struct {
		stream          config.Stream
		item, key, want string
	}{
		{config.Stream{}, item, "7", `{"id":12345678901234567890,"n":2,"user":{"email":"a@b","tags":[{"t":"x"}]},"html":"<b>"}`},
		{config.Stream{KeyField: "id", KeyPrefix: config.PrefixInstance}, `{"id":12345678901234567890}`, "acme:12345678901234567890", `{"id":12345678901234567890}`},
		{config.Stream{KeyField: "sys_id"}, "{\"a\":\"\xff\"}", "7", "{\"a\":\"\uFFFD\"}"},
		{config.Stream{KeyField: "user.email", Transforms: config.Transforms{
			SkipIf:  `n > 2 || missing?.flag == true`,
			Set:     map[string]string{"twice": `n * 2`, "copy": `user`},
			Mask:    map[string]string{"user.email": config.MaskHash, "user.tags.t": config.MaskBlank},
			Rename:  map[string]string{"user.email": "mail", "n": "count"},
			MaskKey: config.NewSecret("key"),
		}}, item, keyedHash("a@b"), `{"copy":{"email":"` + keyedHash("a@b") + `","tags":[{"t":null}]},"count":2,"html":"<b>",` +
			`"id":12345678901234567890,"mail":"` + keyedHash("a@b") + `","twice":4,"user":{"tags":[{"t":null}]}}`},
		{config.Stream{Transforms: config.Transforms{SkipIf: `user.email == "a@b"`}}, item, "", "skipped"},
		{config.Stream{Transforms: config.Transforms{SkipIf: `html`}}, item, "", "skip_if gave neither true nor false"},
		{config.Stream{Transforms: config.Transforms{Rename: map[string]string{"n": "id"}}}, item, "", "rename: the item already has a field id"},
		{config.Stream{}, `[1]`, "", "the item is not a JSON object"},
		{config.Stream{}, `{"a":`, "", "the item is not a JSON object"},
	} {
		f, err := NewObjectFormat(c.stream, sampleInstance, "items")
		if err != nil {
			t.Fatal(err)
		}
		key, got := "", "skipped"
		if record, err := f.encode(new(Buffer), "7", []byte(c.item), sampleChange); err != nil {
			got = err.Error()
		} else if record != nil {
			key, got = string(record.Key), string(record.Value)
		}
		if key != c.key || got != c.want {
			t.Errorf("got  %s %s\nwant %s %s", key, got, c.key, c.want)
		}
	}
}

func TestObjectHeadersAreMasked(t *testing.T) {
	f, err := NewObjectFormat(config.Stream{Headers: []string{"user", "n", "absent"}, Transforms: config.Transforms{Mask: map[string]string{"user.email": config.MaskBlank}}}, sampleInstance, "items")
	if err != nil {
		t.Fatal(err)
	}
	record, err := f.encode(new(Buffer), "7", []byte(`{"n":1.50,"user":{"email":"a@b"}}`), sampleChange)
	if err != nil || headerText(record, "user") != `{"email":null}` || headerText(record, "n") != "1.50" || headerText(record, "absent") != "" {
		t.Error(err, transcript(record))
	}
}
