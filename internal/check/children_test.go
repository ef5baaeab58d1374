package check_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestItNamesEachGrantOfClassesAndAnswers(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		in := w.Instance
		in.SeedCatalog()
		const yaml = "streams: [{table: cmdb_ci, children: true}, {table: sc_req_item, variables: true}]"
		if report, text := examine(t, w, yaml); len(troubles(report)) > 0 {
			t.Fatal(text)
		}

		in.Delete("question_answer", in.IDs("question_answer")[0])
		in.HideColumns("sys_audit_delete", "payload")
		in.HideColumns("cmdb_ci_server", "ram")
		in.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, Match: func(r simulator.Request) bool { return r.Table == "cmdb_ci_linux_server" }})
		_, text := examine(t, w, yaml+"\nservicenow: {batch_api: false}") // the fault does not reach into a batch
		plantest.WantText(t, text, "only a full pass finds deleted answers", "cmdb_ci_server.ram", "read access to cmdb_ci_linux_server")

		in.DenyTable("sc_item_option_mtom")
		in.HideColumns("sc_item_option", "value")
		in.HideAllRows("sc_multi_row_question_answer")
		_, text = examine(t, w, yaml)
		plantest.WantText(t, text, "read access to sc_item_option_mtom", "rows of sc_item_option, and to their value", "rows of sc_multi_row_question_answer")
	})
}
