package check_test

import (
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestItNamesTheGrantsThatTellSecrets(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		in := w.Instance
		in.Encrypt("sys_user", "phone", simulator.EdgeEncryption)
		in.CreateVariableTables()
		in.Insert("sc_item_option", simulator.Row{"item_option_new": in.Insert("item_option_new", simulator.Row{"type": "6"})})
		const yaml = "streams: [sc_item_option]"
		if _, text := examine(t, w, yaml); strings.Contains(text, "read access") {
			t.Errorf("with every grant:\n%s", text)
		}
		in.DenyTable(string(simulator.FieldEncryption))
		in.HideAllRows(string(simulator.EdgeEncryption))
		in.DenyTable("sys_dictionary_override")
		in.DenyTable("question")
		_, text := examine(t, w, yaml)
		plantest.WantText(t, strings.Join(strings.Fields(text), " "), "read access to sys_platform_encryption_configuration",
			"read access to sys_encryption_configuration", "read access to sys_dictionary_override", "rows of question and item_option_new")
	})
}
