package endpoint

import (
	"bytes"
	"os"
	"regexp"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Loading a configuration does not compile its paths and expressions, so the manual's are opened here.
func TestTheManualsEndpointsOpen(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/shares.md")
	_, manual, _ = bytes.Cut(manual, []byte("## Paged endpoints"))
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		cfg, err := config.Parse(example[1], map[string]string{"SERVICENOW_URL": "https://acme.test"})
		if err != nil {
			t.Fatal(err)
		}
		source, err := Open(*cfg.Shares[0].Endpoint, nil, cfg.ServiceNow, transport.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := source.Start(nil); err != nil {
			t.Error(err)
		}
		source.Close()
	}
}
