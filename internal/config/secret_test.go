package config

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/problem"
)

const canary = "hunter2"

func TestSecretsNeverPrint(t *testing.T) {
	c := mustParse(t, strings.ReplaceAll(`
admin_token: X
servicenow: {password: X, extra_headers: {A: X}}
streams: [{table: a, mask_key: X}]`, "X", canary), nil)
	if text, err := c.Streams[0].MaskKey.Reveal(); text != canary || err != nil {
		t.Fatalf("Reveal() = %q, %v", text, err)
	}
	var out bytes.Buffer
	// fmt calls no methods on what it reaches through an unexported field.
	for _, value := range []any{c, *c, c.AdminToken, struct{ unexported Config }{*c}, c.Streams[0].Flat()} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%p"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Fatal(err)
		}
		if err := yaml.NewEncoder(&out).Encode(value); err != nil {
			t.Fatal(err)
		}
	}
	if text := out.String(); strings.Contains(text, canary) || strings.Contains(text, hex.EncodeToString([]byte(canary))) {
		t.Errorf("the secret was printed:\n%s", text)
	}
}

func TestMistypedSecretsStayOutOfErrors(t *testing.T) {
	refuses := func(text string, env variables) {
		t.Helper()
		if _, err := Parse([]byte(text), env); !problem.IsUsage(err) || strings.Contains(err.Error(), canary) {
			t.Errorf("%q %v: %v", text, env, err)
		}
	}
	for _, value := range []string{"*X", "!X", "&X", "[X]", "{X}", "@X", "%X", `"X`, "X: X", "${X}"} {
		refuses("servicenow:\n  password: "+strings.ReplaceAll(value, "X", canary)+"\n", nil)
	}
	for _, text := range []string{
		"servicenow:\n  password:X", "servicenow: {password:X}", "servicenow: {password=X}", "servicenow: {pasword: X}",
		"servicenow: {url: 'https://u:X@acme'}", "servicenow: {url: 'https://u:X/@acme'}", "schema_registry: {url: 'https://u:X@r'}",
		"kafka: {brokers: 'u:X@k:9092'}", "servicenow: {extra_headers: {A:X}}", "servicenow: {extra_headers: 'A: X'}",
	} {
		refuses(strings.ReplaceAll(text, "X", canary), nil)
	}
	refuses("", variables{"SERVICENOW_EXTRA_HEADERS": "A: " + canary})
	refuses("", variables{"SERVICENOW_PASSWORD": canary, "SERVICENOW_PASSWORD_FILE": "/p"})
}

func TestSecretFileIsReadAgain(t *testing.T) {
	path := tempFile(t, "")
	secret := mustParse(t, "admin_token_file: "+path, nil).AdminToken
	if _, err := secret.Reveal(); err == nil || problem.IsFatal(err) {
		t.Errorf("a file caught empty: %v, want a passing error", err)
	}
	for content, want := range (variables{"one\n": "one", "\ufeff two \r\n": " two "}) {
		writeFile(t, path, content)
		if got, err := secret.Reveal(); got != want || err != nil {
			t.Errorf("Reveal() = %q, %v, want %q", got, err, want)
		}
	}
}
