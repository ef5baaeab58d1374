package e2e_test

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/testtool"
)

func TestKcatReadsKeysAndHeaders(t *testing.T) {
	t.Parallel()
	kcat := testtool.Path(t, "kcat")
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_KEY_PREFIX=instance", "NOWSTREAM_HEADERS=number,caller_id,state")
	caller := s.Instance.Rows("sys_user")[0]
	id := s.Instance.Insert("incident", simulator.Row{"caller_id": caller["sys_id"], "state": "2", "active": "true", "short_description": "Café ☕"})
	began := time.Now()
	s.Run("run", "--once")

	output := e2e.StartProgram(t, nil, kcat, "-C", "-b", s.Brokers, "-t", s.Topic("incident"), "-X", "isolation.level=read_committed", "-e", "-q", "-J").Exits(0)
	keys := map[string]int{}
	for line := range strings.Lines(output.Stdout()) {
		var m struct {
			Key, Payload string
			Headers      []string
		}
		must(t, json.Unmarshal([]byte(line), &m))
		if keys[m.Key]++; m.Key != "sandbox:"+id {
			continue
		}
		headers := map[string]string{}
		for i := 0; i < len(m.Headers); i += 2 {
			headers[m.Headers[i]] = m.Headers[i+1]
		}
		for name, want := range map[string]string{
			"action": "insert", "table_name": "incident", "nowstream.sys_id": id, "number": s.Instance.Get("incident", id)["number"],
			"caller_id": caller["sys_id"] + ":" + caller["name"], "state": "2:In Progress",
		} {
			equal(t, "header "+name, headers[name], want)
		}
		if collected, _ := strconv.ParseInt(headers["collection_timestamp_ms"], 10, 64); collected < began.Add(-time.Minute).UnixMilli() {
			t.Errorf("collection_timestamp_ms is %q", headers["collection_timestamp_ms"])
		}
		matches(t, m.Payload, `"active":true.*"short_description":"Café ☕".*"state":2\b`)
	}
	equal(t, "keys", len(keys), s.Instance.Count("incident"))
	for _, id := range s.Instance.IDs("incident") {
		equal(t, "messages about "+id, keys["sandbox:"+id], 1)
	}
}

// decodeAvro prints each framed value in a file of hex lines as JSON, with the schema that the registry has for it.
const decodeAvro = `
import io, json, sys, urllib.request
import avro.io, avro.schema

registry, path = sys.argv[1:]
schemas = {}
for line in open(path):
    value = bytes.fromhex(line)
    assert value[0] == 0
    schema_id = int.from_bytes(value[1:5], "big")
    if schema_id not in schemas:
        with urllib.request.urlopen(f"{registry}/schemas/ids/{schema_id}") as reply:
            schemas[schema_id] = avro.schema.parse(json.load(reply)["schema"])
    body = io.BytesIO(value[5:])
    row = avro.io.DatumReader(schemas[schema_id]).read(avro.io.BinaryDecoder(body))
    assert body.read() == b""
    print(json.dumps(row, default=str))
`

func TestPythonDecodesAvroAcrossANewColumn(t *testing.T) {
	t.Parallel()
	python := testtool.AvroPython(t)
	s := e2e.Seeded(t, "incident").With(brisk...).With("NOWSTREAM_FORMAT=avro")
	worker := s.Start("run")
	e2e.Until(t, "the backfill has arrived", func() bool { return len(s.Messages(s.Topic("incident"))) == 50 })
	s.Instance.AddColumn("incident", simulator.Column{Name: "u_score", Type: "integer"})
	scored := s.Instance.Insert("incident", simulator.Row{"u_score": "42", "short_description": "Café ☕"})
	e2e.Until(t, "the new row has arrived", func() bool { return lastAbout(s, "incident", scored).Raw != nil })
	worker.Stop()

	var values strings.Builder
	for _, m := range s.Messages(s.Topic("incident")) {
		values.WriteString(hex.EncodeToString(m.Raw) + "\n")
	}
	output := e2e.StartProgram(t, nil, python, "-c", decodeAvro, s.RegistryURL, s.File("values.hex", values.String())).Exits(0)
	equal(t, "rows decoded", strings.Count(output.Stdout(), "\n"), 51)
	for line := range strings.Lines(output.Stdout()) {
		var got struct {
			ID          string `json:"sys_id"`
			Description string `json:"short_description"`
			Updated     string `json:"sys_updated_on"`
			Edits       int    `json:"sys_mod_count"`
			Score       int    `json:"u_score"`
			Active      bool
			Caller      struct {
				Value   string
				Display string `json:"display_value"`
			} `json:"caller_id"`
		}
		must(t, json.Unmarshal([]byte(line), &got))
		want := s.Instance.Get("incident", got.ID)
		equal(t, "short_description", got.Description, want["short_description"])
		equal(t, "sys_updated_on", got.Updated, want["sys_updated_on"]+"+00:00")
		equal(t, "sys_mod_count", strconv.Itoa(got.Edits), want["sys_mod_count"])
		equal(t, "active", got.Active, want["active"] == "true")
		equal(t, "caller_id", got.Caller.Value, want["caller_id"])
		equal(t, "the caller's name", got.Caller.Display, s.Instance.Get("sys_user", want["caller_id"])["name"])
		equal(t, "has the score", got.Score == 42, got.ID == scored)
	}
	matches(t, s.Run("schema", "incident", "--versions").Stdout(), `^1 +\d+ .*\n2 +\d+ +u_score added as long$`)
}
