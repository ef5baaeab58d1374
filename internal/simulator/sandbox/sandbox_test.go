package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/producer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func get(ctx context.Context, link *sandbox.Link, login config.Login, url string) error {
	transport := &http.Transport{DialContext: link.Dial}
	defer transport.CloseIdleConnections()
	req := must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
	req.SetBasicAuth(login.Username, must(login.Password.Reveal()))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s: %s", resp.Status, body))
	}
	return nil
}

const somePage = "/api/now/table/sys_db_object?sysparm_limit=1"

func TestConfigReachesAllThreeOverSockets(t *testing.T) {
	s := must(sandbox.Start(sandbox.Options{Tables: []string{"incident", "sys_user"}}))
	defer s.Close()
	cfg, link := s.Config, s.Network.NewLink()
	if len(cfg.Streams) != 2 || !slices.Contains(s.Environ(), "KAFKA_BROKERS="+s.Broker.Addr()) {
		t.Errorf("streams %v, environment %v", cfg.Streams, s.Environ())
	}
	for _, url := range []string{cfg.ServiceNow.URL + somePage, cfg.SchemaRegistry.URL + "/subjects"} {
		if err := get(t.Context(), link, cfg.ServiceNow.Login, url); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}

	cluster := must(kafka.Connect(t.Context(), cfg.Kafka, kafka.Options{}))
	defer cluster.Close()
	must(cluster.EnsureState(t.Context(), "kept"))
	s.Broker.Stop()
	if _, err := kafka.Connect(t.Context(), cfg.Kafka, kafka.Options{}); err == nil {
		t.Error("connected to a stopped broker")
	}
	if err := s.Broker.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := cluster.InspectState(t.Context(), "kept"); err != nil {
		t.Errorf("after a restart: %v", err)
	}
}

func TestBusyPortIsAnError(t *testing.T) {
	network := new(sandbox.Network)
	first := must(sandbox.NewBroker(sandbox.BrokerOptions{Port: 9092, Network: network}))
	defer first.Close()
	if _, err := sandbox.NewBroker(sandbox.BrokerOptions{Port: 9092, Network: network}); err == nil {
		t.Error("two brokers share a port")
	}
}

// halfAnHour does what a worker does: it replays each second, and polls and commits every five.
func halfAnHour(t *testing.T) {
	s := must(sandbox.StartVirtual(sandbox.Options{}))
	defer s.Close()
	ctx, link := t.Context(), s.Network.NewLink()
	cluster := must(kafka.Connect(ctx, s.Config.Kafka, kafka.Options{Dial: link.Dial}))
	defer cluster.Close()
	state := must(cluster.EnsureState(ctx, "virtual"))
	assigned := make(chan []int32, 10)
	group := must(cluster.Join("virtual", state.Offsets, "worker", kafka.Handlers{Assigned: func(p []int32) { assigned <- p }, Revoked: func([]int32) {}, Lost: func([]int32) {}}))
	defer group.Leave()
	if owned := <-assigned; len(owned) != int(state.Partitions) {
		t.Fatalf("assigned %v", owned)
	}
	writer := must(producer.Open(ctx, cluster, "virtual-0"))
	defer writer.Close()

	const seconds = 30 * 60
	next, seen := map[int32]int64{0: 0}, 0
	for second := range seconds {
		var err error
		if second == seconds/2 {
			err = s.Broker.Restart()
		}
		if second%5 == 0 {
			cursor := &kgo.Record{Topic: state.Offsets, Key: []byte("cursor"), Value: []byte(strconv.Itoa(second / 5))}
			err = errors.Join(err, group.Confirm(ctx, 0),
				get(ctx, link, s.Config.ServiceNow.Login, s.InstanceURL+somePage),
				writer.Commit(ctx, producer.Batch{Cursor: []*kgo.Record{cursor}}))
		}
		err = errors.Join(err, cluster.Replay(ctx, state.Offsets, next, kafka.Stable, func(r *kgo.Record) error {
			if string(r.Value) != strconv.Itoa(seen) {
				return fmt.Errorf("cursor %d is %s", seen, r.Value)
			}
			seen++
			return nil
		}))
		if err != nil {
			t.Fatalf("second %d: %v", second, err)
		}
		time.Sleep(time.Second)
	}
	if seen != seconds/5 || len(assigned) != 0 {
		t.Errorf("saw %d cursors and %d more rebalances", seen, len(assigned))
	}
}

func TestHalfAnHourInVirtualTime(t *testing.T) { synctest.Test(t, halfAnHour) }

func TestLinkFreezesAndSevers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := must(sandbox.StartVirtual(sandbox.Options{}))
		defer s.Close()
		link, bystander := s.Network.NewLink(), s.Network.NewLink()
		request := func(link *sandbox.Link) error {
			return get(t.Context(), link, s.Config.ServiceNow.Login, s.InstanceURL+somePage)
		}
		cluster := must(kafka.Connect(t.Context(), s.Config.Kafka, kafka.Options{Dial: link.Dial}))
		defer cluster.Close()
		state := must(cluster.EnsureState(t.Context(), "link"))
		put := func() error { return cluster.Put(t.Context(), &kgo.Record{Topic: state.Offsets, Key: []byte("k")}) }
		stored := func() int64 { return s.Broker.PartitionInfo(state.Offsets, 0).HighWatermark }
		if err := put(); err != nil {
			t.Fatal(err)
		}

		link.Freeze()
		results := make(chan error, 2)
		go func() { results <- request(link) }()
		go func() { results <- put() }()
		time.Sleep(5 * time.Second)
		if len(results) != 0 || stored() != 1 || s.Instance.Counters().Requests != 0 {
			t.Error("something passed a frozen link")
		}
		link.Thaw()
		if err := errors.Join(<-results, <-results); err != nil || stored() != 2 {
			t.Errorf("after the thaw: %d records, %v", stored(), err)
		}

		link.Sever()
		if request(link) == nil || put() == nil || stored() != 2 {
			t.Error("something passed a severed link")
		}
		if err := request(bystander); err != nil {
			t.Errorf("another link: %v", err)
		}
	})
}
