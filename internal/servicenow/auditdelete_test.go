package servicenow_test

import (
	"errors"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
)

func TestOnlyARefusalOfTheAuditTableMakesItUnusable(t *testing.T) {
	for name, tc := range map[string]struct {
		refuse   func(*world)
		unusable bool
	}{
		"denied table":   {func(w *world) { w.DenyTable("sys_audit_delete") }, true},
		"hidden rows":    {func(w *world) { w.HideAllRows("sys_audit_delete") }, true},
		"wrong password": {func(w *world) { w.SetUser(simulator.User{Name: simulator.DefaultUsername, Password: "another"}) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withInstance(t, simulator.Options{}, func(w *world) {
				w.Delete(items, w.fill(1)[0])
				tc.refuse(w)
				err := w.client.DeleteAudit(w.t.Context()).Check(w.t.Context(), []string{items})
				if !problem.IsFatal(err) || errors.Is(err, servicenow.ErrAuditUnusable) != tc.unusable {
					w.t.Errorf("got %v", err)
				}
			})
		})
	}
}
