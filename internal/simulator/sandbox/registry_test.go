package sandbox_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return refusal.StatusCode
	}
	if err != nil {
		return 0
	}
	return http.StatusOK
}

func record(fields string) sr.Schema {
	return sr.Schema{Schema: `{"type":"record","name":"incident","fields":[` + fields + `]}`}
}

func TestRegistryChecksSchemas(t *testing.T) {
	registry := must(sandbox.NewRegistry(sandbox.RegistryOptions{}))
	defer registry.Close()
	client := must(sr.NewClient(sr.URLs(registry.URL())))
	const id, retyped = `{"name":"id","type":"int"}`, `{"name":"id","type":"boolean"}`
	for _, step := range []struct {
		name, fields string
		want         int
	}{
		{"first", id, http.StatusOK},
		{"invalid", `{"name":"a.b","type":"string"}`, http.StatusUnprocessableEntity},
		{"added without a default", id + `,{"name":"n","type":"string"}`, http.StatusConflict},
		{"added with a default", id + `,{"name":"n","type":["null","string"],"default":null}`, http.StatusOK},
		{"retyped", retyped, http.StatusConflict},
		{"widened", `{"name":"id","type":"long"}`, http.StatusOK},
		{"an old version again", id, http.StatusOK},
	} {
		if _, err := client.CreateSchema(t.Context(), "s", record(step.fields)); statusOf(err) != step.want {
			t.Errorf("%s: got %v, want status %d", step.name, err, step.want)
		}
	}
	if versions := must(client.SubjectVersions(t.Context(), "s")); len(versions) != 3 {
		t.Errorf("versions %v", versions)
	}

	compatible := func() bool { return must(client.CheckCompatibility(t.Context(), "s", -1, record(retyped))).Is }
	if compatible() {
		t.Error("a retyped field is called compatible")
	}
	if err := registry.Store.SetCompat("s", sr.CompatNone); err != nil || !compatible() {
		t.Errorf("a retyped field is refused with compatibility NONE (%v)", err)
	}
}

func TestRegistrySwitches(t *testing.T) {
	registry := must(sandbox.NewRegistry(sandbox.RegistryOptions{Username: "u", Password: "p", Token: "t"}))
	defer registry.Close()
	status := func(login ...sr.ClientOpt) int {
		_, err := must(sr.NewClient(append(login, sr.URLs(registry.URL()))...)).Subjects(t.Context())
		return statusOf(err)
	}
	got := [...]int{status(), status(sr.BasicAuth("u", "x")), status(sr.BearerToken("x")), status(sr.BasicAuth("u", "p")), status(sr.BearerToken("t"))}
	if got != [...]int{401, 401, 401, 200, 200} {
		t.Errorf("logins gave %v", got)
	}
	registry.SetDown(true)
	down := status(sr.BearerToken("t"))
	registry.SetDown(false)
	if up := status(sr.BearerToken("t")); down != 503 || up != 200 || registry.TurnedAway() == 0 {
		t.Errorf("down %d, up %d, turned away %d", down, up, registry.TurnedAway())
	}
}
