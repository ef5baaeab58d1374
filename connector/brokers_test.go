package connector_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func TestAWorkerWithoutKafkaSaysSoAndKeepsItsStreamsInView(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		r.Broker.Stop()
		editAll(r, ids)
		r.Until(10*time.Second, "the warning", func() bool { return strings.Contains(r.Logs(), "no broker answers at "+r.Broker.Addr()) })
		for range 60 {
			time.Sleep(5 * time.Second)
			if s := w.Status(table); s.Counts.Inserts != 5 || !strings.Contains(s.Waiting, "no broker answers") {
				r.T.Fatalf("the stream is %+v", s)
			}
		}
		if s := w.Status(table); s.State != status.Unassigned || s.LagSeconds < 280 || !strings.Contains(s.Waiting, "outside the group") {
			r.T.Errorf("after five minutes the stream is %+v", s)
		}
		_ = r.Broker.Start()
		time.Sleep(time.Minute)
		if streams := w.Streams(); len(streams) != 1 || streams[0].State != status.Running || streams[0].Waiting != "" {
			r.T.Errorf("afterwards: %+v", streams)
		}
		r.InStep(table)
	})
}

func TestRefusedLoginsStopNothingForGood(t *testing.T) {
	broker := sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", "worker", "secret")}}
	withTable(t, sandbox.Options{Broker: broker}, itemTable, 5, func(r *rig.Rig, ids []string) {
		w := r.Start("kafka: {tls: {enabled: false}, sasl: {mechanism: PLAIN, username: worker, password: secret}}\n" + stream())
		time.Sleep(10 * time.Second)
		until, refusals := time.Now().Add(time.Minute), 0
		r.Broker.ControlKey(int16(kmsg.SASLAuthenticate), func(req kmsg.Request) (kmsg.Response, error, bool) {
			if r.Broker.KeepControl(); time.Now().After(until) {
				return nil, nil, false
			}
			refusals++
			resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
			return resp, nil, true
		})
		_ = r.Broker.Restart()
		editAll(r, ids)
		time.Sleep(3 * time.Minute)
		if ended, err := w.Ended(); ended || refusals == 0 || w.Status(table).Counts.Updates != 5 || strings.Contains(r.Logs(), "stream stopped") {
			r.T.Errorf("after %d refusals: %v, and the stream is %+v", refusals, err, w.Status(table))
		}
		if !strings.Contains(r.Logs(), "refuse a login that has worked") {
			r.T.Error("the log does not name the cause")
		}
	})
}

func TestEmptyFetchesDoNotLoseTheCursor(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream())
		until := time.Now().Add(20 * time.Second)
		r.Broker.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
			if r.Broker.KeepControl(); time.Now().After(until) {
				return nil, nil, false
			}
			r.Broker.SleepControl(func() { time.Sleep(50 * time.Millisecond) })
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			for _, topic := range req.(*kmsg.FetchRequest).Topics {
				empty := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
				for _, p := range topic.Partitions {
					empty.Partitions = append(empty.Partitions, kmsg.FetchResponseTopicPartition{
						Partition: p.Partition, HighWatermark: 1000, LastStableOffset: 1000, PreferredReadReplica: -1,
					})
				}
				resp.Topics = append(resp.Topics, empty)
			}
			return resp, nil, true
		})
		r.CatchUp(stream())
		time.Sleep(time.Until(until) + time.Second)
		expectMessages(r, 5)
	})
}
