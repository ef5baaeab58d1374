package kafka

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

func TestAnAdvertisedBrokerGetsNoPasswordInClear(t *testing.T) {
	cfg := config.Kafka{Brokers: []string{"localhost:9092"}, SASL: config.SASL{Mechanism: "PLAIN"}}
	dialled := errors.New("dialled")
	dial := func(context.Context, string, string) (net.Conn, error) { return nil, dialled }
	_, err := brokerDialer(cfg, dial, nil)(t.Context(), "tcp", "broker.test:9092")
	wantProblem(t, err, "broker.test", "kafka.tls.enabled")
	cfg.AllowCleartext = true
	if _, err := brokerDialer(cfg, dial, nil)(t.Context(), "tcp", "broker.test:9092"); !errors.Is(err, dialled) {
		t.Errorf("got %v", err)
	}
}
