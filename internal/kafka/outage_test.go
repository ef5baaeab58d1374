package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

type lockedLog struct {
	sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(line)
}

func (l *lockedLog) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

func TestASilentLeaderIsNamedWithinTenSeconds(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, errors.Join(w.CreateTopic(logTopic, 1, compacted), w.MoveTopicPartition(logTopic, 0, 2)))
		address, toLeader := w.ListenAddrs()[2], w.network.NewLink()
		var log lockedLog
		cluster := must(Connect(t.Context(), w.cfg, Options{
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr == address {
					return toLeader.Dial(ctx, network, addr)
				}
				return w.network.Dial(ctx, network, addr)
			},
		}))
		defer cluster.Close()
		if outage := cluster.Diagnose(t.Context(), logTopic, "missing"); outage != nil {
			t.Fatal(outage)
		}
		want := "topic log: partition 0 has no working leader, as broker 2 (" + address + ") does not answer"

		toLeader.Freeze()
		began, written := time.Now(), make(chan error)
		go func() { written <- cluster.Put(t.Context(), records("a")...) }()
		wantProblem(t, cluster.FailFast(t.Context(), []string{logTopic}, func(ctx context.Context) error {
			return cluster.Replay(ctx, logTopic, map[int32]int64{0: 0}, Stable, nil)
		}), want, "bring those brokers back")
		if time.Sleep(time.Second); time.Since(began) > 10*time.Second || !strings.Contains(log.String(), want) {
			t.Errorf("after %s the log has: %s", time.Since(began), &log)
		}
		if err := <-written; problem.IsFatal(err) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the write ended with: %v", err)
		}
		if time.Sleep(time.Minute); cluster.Outage() == nil || strings.Count(log.String(), "waiting for Kafka") != 1 {
			t.Errorf("a minute later: %v, and the log has: %s", cluster.Outage(), &log)
		}

		toLeader.Thaw()
		if time.Sleep(10 * time.Second); cluster.Outage() != nil || !strings.Contains(log.String(), "Kafka has recovered") {
			t.Errorf("afterwards: %v, and the log has: %s", cluster.Outage(), &log)
		}
	})
}

func TestPartitionFaults(t *testing.T) {
	view := clusterView{addresses: map[int32]string{2: "b:9092"}, listed: map[int32]bool{1: true, 2: true, 4: true}, silent: map[int32]bool{2: true}}
	type ids = []int32
	for _, c := range []struct {
		leader        int32
		replicas, isr ids
		minInSync     int
		want          string
	}{
		{1, ids{1, 3, 4}, ids{1, 4}, 2, ""},
		{1, ids{1}, ids{1}, 2, ""},
		{-1, ids{3}, ids{3}, 1, "has no working leader, as broker 3 is down"},
		{-1, ids{1}, ids{1}, 1, "has no working leader, as an election is under way"},
		{1, ids{1, 4}, ids{1}, 2, "has too few in-sync replicas, 1 where min.insync.replicas is 2, as broker 4 is out of sync"},
		{1, ids{1, 2, 3}, ids{1, 2, 3}, 2, "has too few in-sync replicas, 1 where min.insync.replicas is 2, as broker 2 (b:9092) does not answer and broker 3 is down"},
	} {
		if got := view.partitionFault(kmsg.MetadataResponseTopicPartition{Leader: c.leader, Replicas: c.replicas, ISR: c.isr}, c.minInSync); got != c.want {
			t.Errorf("%+v: %q", c, got)
		}
	}
}

func TestEveryErrorCodeHasARemedyThatIsNotTheAddress(t *testing.T) {
	for number := int16(-1); number < 130; number++ {
		if code := kerr.TypedErrorForCode(number); code != nil {
			err := Explain(code, "ask")
			if _, remedy := problem.Split(Final(err)); remedy == "" || strings.Contains(remedy, "address") || code.Retriable && !retriable(err) {
				t.Errorf("%s: passing %t, remedy %q", code.Message, retriable(err), remedy)
			}
		}
	}
}

func TestRetriableAnswersAreRetried(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.connect()
		for i, key := range []kmsg.Key{kmsg.CreateTopics, kmsg.Metadata, kmsg.DescribeConfigs} {
			topic := fmt.Sprint("t", i)
			fault := w.fail(key, kerr.RequestTimedOut, 5)
			if err := cluster.EnsureTopic(t.Context(), topic); err != nil || fault.Hits() != 5 {
				t.Errorf("%s, %d faults: %v", key.Name(), fault.Hits(), err)
			}
		}
	})
}

func TestALoginThatHasWorkedIsRetried(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.SASL = config.SASL{Mechanism: "PLAIN", Username: "worker", Password: config.NewSecret("secret")}
		cluster := w.withLog(1)
		refusing, refusals := during(15*time.Second), 0
		w.ControlKey(int16(kmsg.SASLAuthenticate), func(req kmsg.Request) (kmsg.Response, error, bool) {
			if w.KeepControl(); !refusing(0) {
				return nil, nil, false
			}
			refusals++
			resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
			resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Too many connects")
			return resp, nil, true
		})
		check(t, w.Restart())
		check(t, cluster.Put(t.Context(), records("a")...))
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Latest, "a")
		if refusals == 0 || refusals > 40 {
			t.Errorf("%d logins were refused in 15 s", refusals)
		}

		began := time.Now()
		var takeovers sync.WaitGroup
		for range 12 {
			takeovers.Go(func() { _ = cluster.Stagger(t.Context()) })
		}
		if takeovers.Wait(); time.Since(began).Round(time.Millisecond) != 11*takeoverInterval {
			t.Errorf("12 takeovers were spread over %s", time.Since(began))
		}
	}, kfake.EnableSASL(), kfake.Superuser("PLAIN", "worker", "secret"))
}
