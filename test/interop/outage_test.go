//go:build interop && linux

package interop_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
)

// wantCause demands that the worker's log, status and check each name an outage. It logs how long they took,
// which depends on the machine: the tests in virtual time hold them to their limit.
func (tr *trial) wantCause(worker *e2e.Process, pattern string) {
	tr.T.Helper()
	began := time.Now()
	worker.Await(`waiting for Kafka.*` + pattern)
	tr.T.Logf("the log, after %.1f s: %s", time.Since(began).Seconds(), worker.Await(`"cause":"([^"]*`+pattern+`[^"]*)"`))
	for _, command := range []string{"status", "check"} {
		began = time.Now()
		p := tr.Start(command)
		exit, output := p.Wait(), p.Stdout()+p.Stderr()
		if !regexp.MustCompile(pattern).MatchString(output) || command == "check" && exit != 1 {
			tr.T.Errorf("%s exits with %d, and should match %s:\n%s", command, exit, pattern, output)
		}
		tr.T.Logf("%s named it in %.1f s", command, time.Since(began).Seconds())
	}
}

func bodyOf(t *testing.T, url string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func TestFirstCheckOnANewCluster(t *testing.T) {
	onlyInFull(t)
	newTrial(t, cluster.Start(t, cluster.Options{})).Run("check").Says("0 problems, 0 warnings")
}

// wantReplication checks every topic of a trial.
func (tr *trial) wantReplication(replicas int, minInSync string) {
	tr.T.Helper()
	topics := append(tr.topics(), tr.Name+".offsets", tr.Name+".ledger", tr.Name+".dead-letters")
	details, err := tr.cluster.Admin.ListTopics(tr.T.Context(), topics...)
	must(tr.T, err)
	settings, err := tr.cluster.Admin.DescribeTopicConfigs(tr.T.Context(), topics...)
	must(tr.T, err)
	for _, topic := range settings {
		inSync := ""
		for _, setting := range topic.Configs {
			if setting.Key == "min.insync.replicas" {
				inSync = setting.MaybeValue()
			}
		}
		if got := details[topic.Name].Partitions.NumReplicas(); got != replicas || inSync != minInSync {
			tr.T.Errorf("%s has %d replicas and min.insync.replicas=%s", topic.Name, got, inSync)
		}
	}
}

func TestDefaultReplicationOutlastsAStoppedBroker(t *testing.T) {
	c := stockCluster(t)
	tr := newTrial(t, c)
	worker := tr.start("a")
	tr.awaitFlow()
	tr.wantReplication(3, "2")
	c.Leader(t, tr.Topic("incident"), 0).Stop(t)
	tr.awaitFlow()
	tr.Run("check").Says("0 problems, 0 warnings")
	tr.finish(worker)

	// Topics that are made meanwhile get their third replica too.
	later := newTrial(t, c)
	worker = later.start("a")
	later.awaitFlow()
	later.wantReplication(3, "2")
	later.stopEdits()
	worker.Stop()
}

func TestAStoppedBrokerHoldsTheOnlyReplica(t *testing.T) {
	onlyInFull(t)
	c := stockCluster(t)
	tr := newTrial(t, c)
	_, err := c.Admin.CreateTopic(t.Context(), 1, 1, nil, tr.Topic("incident"))
	must(t, err)
	worker := tr.start("a")
	tr.awaitFlow()
	tr.Run("check").Says("fewer than 3 replicas", tr.Topic("incident")+" (1)")
	leader := c.Leader(t, tr.Topic("incident"), 0)
	leader.Stop(t)
	tr.wantCause(worker, fmt.Sprintf(`topic %s: partition 0 has no working leader, as broker %d `, tr.Topic("incident"), leader.ID))
	c.Heal(t)
	tr.finish(worker)
}

func TestTooFewInSyncReplicas(t *testing.T) {
	onlyInFull(t)
	c := stockCluster(t)
	tr := newTrial(t, c, "KAFKA_TOPIC_CONFIG=min.insync.replicas=3")
	worker := tr.start("a")
	tr.awaitFlow()
	tr.wantReplication(3, "3")
	c.Nodes[2].Stop(t)
	tr.wantCause(worker, fmt.Sprintf(`topic \S+ partition \d+ has too few in-sync replicas, 2 where min.insync.replicas is 3, as broker %d `, c.Nodes[2].ID))
	c.Heal(t)
	tr.finish(worker)
}

func TestTwoStoppedBrokers(t *testing.T) {
	c := stockCluster(t)
	tr := newTrial(t, c)
	worker := tr.With("NOWSTREAM_LISTEN=127.0.0.1:0").Start("run")
	api := worker.API()
	tr.awaitFlow()
	coordinator := c.GroupCoordinator(t, tr.Name)
	other := c.Nodes[0]
	if other == coordinator {
		other = c.Nodes[1]
	}
	coordinator.Kill()
	other.Kill()
	tr.wantCause(worker, fmt.Sprintf(`topic \S+ partition \d+ has [^;]*broker %d `, coordinator.ID))

	e2e.Until(t, "the worker is outside its group", func() bool { return strings.Contains(bodyOf(t, api+"/health"), "outside the group") })
	t.Log(bodyOf(t, api+"/health"))
	e2e.Until(t, "the streams are unassigned", func() bool {
		return strings.Contains(bodyOf(t, api+"/metrics"), `nowstream_group_streams{state="UNASSIGNED"} 3`)
	})
	metrics := bodyOf(t, api+"/metrics")
	for _, series := range []string{"nowstream_worker_ready 0", `nowstream_stream_waiting{stream="incident"} 1`, `nowstream_stream_lag_seconds{stream="incident"}`} {
		if !strings.Contains(metrics, series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
	c.Heal(t)
	e2e.Until(t, "the worker is ready", func() bool { return strings.Contains(bodyOf(t, api+"/metrics"), "nowstream_worker_ready 1") })
	tr.finish(worker)
}
