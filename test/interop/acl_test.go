//go:build interop && linux

package interop_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/check"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
)

// right is one ACL of the administrator's page.
type right struct {
	resource, name, operation string
	prefixed                  bool
}

func (r right) String() string { return fmt.Sprintf("%s on %s %s", r.operation, r.resource, r.name) }

// documentedRights reads the table of ACLs.
func documentedRights(t *testing.T) (rights []right) {
	page, err := os.ReadFile("../../docs/kafka-admin.md")
	must(t, err)
	_, table, _ := strings.Cut(string(page), "| Resource | Name | Operations | For |\n|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var topicPrefixes []string
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		resource, names := strings.ToLower(cells[0]), topicPrefixes
		if cells[1] != "both prefixes" {
			names = []string{strings.Trim(strings.TrimPrefix(cells[1], "prefix "), "`")}
		}
		for _, name := range names {
			if resource == "topic" && !slices.Contains(topicPrefixes, name) {
				topicPrefixes = append(topicPrefixes, name)
			}
			for operation := range strings.SplitSeq(cells[2], ", ") {
				rights = append(rights, right{resource, name, operation, strings.Contains(cells[1], "prefix")})
			}
		}
	}
	if len(rights) == 0 {
		t.Fatal("the page has no table of ACLs")
	}
	return rights
}

func (r right) acl(t *testing.T) *kadm.ACLBuilder {
	operation, err := kmsg.ParseACLOperation(r.operation)
	must(t, err)
	acl := kadm.NewACLs().Allow("User:nowstream").AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	if r.prefixed {
		acl.ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	switch r.resource {
	case "topic":
		return acl.Topics(r.name)
	case "group":
		return acl.Groups(r.name)
	case "transactional id":
		return acl.TransactionalIDs(r.name)
	}
	t.Fatalf("the page names an unknown resource: %s", r)
	return nil
}

func (r right) grant(t *testing.T, c *cluster.Cluster) {
	created, err := c.Admin.CreateACLs(t.Context(), r.acl(t))
	must(t, err)
	must(t, created[0].Err)
	c.AwaitMetadata(t)
}

func (r right) revoke(t *testing.T, c *cluster.Cluster) {
	deleted, err := c.Admin.DeleteACLs(t.Context(), r.acl(t))
	must(t, err)
	if must(t, deleted[0].Err); len(deleted[0].Deleted) != 1 {
		t.Fatalf("revoking %s deleted %d ACLs", r, len(deleted[0].Deleted))
	}
	c.AwaitMetadata(t)
}

// namedIn reports whether a finding has the resource in its cause or remedy, and asks for the right.
func (r right) namedIn(report check.Report) bool {
	asks := regexp.MustCompile(`grant .*\b` + r.operation + `\b`)
	return slices.ContainsFunc(report.Findings, func(f check.Finding) bool {
		text := f.Cause + " " + f.Remedy
		return asks.MatchString(f.Remedy) && strings.Contains(text, r.resource) && strings.Contains(text, " "+r.name)
	})
}

func (tr *trial) check() check.Report {
	tr.T.Helper()
	p := tr.Start("check", "--json")
	p.Wait()
	return e2e.Decode[check.Report](p)
}

func TestTLSAndSCRAMWithTheDocumentedACLs(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Secure: true})
	// The page's examples use the default names.
	tr := newTrial(t, c, append(c.AddUser(t, "nowstream", "correct horse"), "NOWSTREAM_NAME=nowstream", "NOWSTREAM_TOPIC=servicenow.{table}")...)
	tr.Name, tr.topicPrefix = "nowstream", "servicenow."
	tr.stopEdits()
	rights := documentedRights(t)
	for _, r := range rights {
		r.grant(t, c)
	}
	revokeEach := func(when string, rights []right) {
		complete := tr.check()
		if i := slices.IndexFunc(complete.Findings, func(f check.Finding) bool { return f.Level != check.Note }); i >= 0 {
			t.Fatalf("%s, with every right: %+v", when, complete.Findings[i])
		}
		for _, r := range rights {
			r.revoke(t, c)
			if report := tr.check(); !r.namedIn(report) || r.namedIn(complete) {
				t.Errorf("%s, check does not name %s: %+v", when, r, report.Findings)
			}
			r.grant(t, c)
		}
		t.Logf("%s: took away each of %d rights", when, len(rights))
	}
	revokeEach("before the first run", rights)
	tr.With("KAFKA_SASL_PASSWORD=wrong").Start("check").Exits(1).Says("kafka.sasl")

	tr.startEdits()
	worker := tr.start("a")
	tr.awaitFlow()
	tr.freezeInATransaction(worker)
	worker.Kill()
	worker = tr.start("a")
	tr.awaitFlow()
	tr.demandAborted(tr.finish(worker))
	tr.Run("verify", "incident")
	tr.Run("status")
	progress, err := c.Admin.ListEndOffsets(t.Context(), "nowstream.progress")
	must(t, errors.Join(err, progress.Error()))
	if end, _ := progress.Lookup("nowstream.progress", 0); end.Offset <= 0 {
		t.Error("nothing was written to nowstream.progress")
	}

	// Once the topics exist, nothing needs Create.
	revokeEach("after a run", slices.DeleteFunc(rights, func(r right) bool { return r.operation == "Create" }))
}
