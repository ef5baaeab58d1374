// Package readers reads topics with consumers that share no code with nowstream.
//
// Each is a program that prints one JSON object for each committed record. It decodes Avro through the registry,
// and gives the row as the JSON format would, so that one judge serves both formats.
package readers

import (
	"context"
	_ "embed" // for the programs
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/interop/deps"
	"github.com/nowstream/nowstream/test/rig"
	"github.com/nowstream/nowstream/test/testtool"
)

var (
	//go:embed pom.xml
	pom string
	//go:embed ReadTopics.java
	javaSource string
	//go:embed requirements.txt
	requirements string
	//go:embed read_topics.py
	pythonSource string
)

// Reader is a read_committed consumer.
type Reader struct {
	Name    string
	command []string
}

// Java returns Kafka's own consumer, with Apache Avro.
func Java(t testing.TB) Reader {
	t.Helper()
	classPath := deps.Compile(t, deps.ClassPath(t, pom), "ReadTopics", javaSource)
	return Reader{"Kafka's Java consumer", []string{testtool.Path(t, "java"), "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classPath, "ReadTopics"}}
}

// Python returns Confluent's consumer, which rests on librdkafka, with its Avro deserializer.
func Python(t testing.TB) Reader {
	t.Helper()
	return Reader{"Confluent's Python consumer", []string{Interpreter(t), "-c", pythonSource}}
}

// Interpreter returns the Python that has the packages of requirements.txt.
func Interpreter(t testing.TB) string {
	t.Helper()
	return deps.Python(t, requirements)
}

// Topic is what a Reader found in one topic.
type Topic struct {
	Messages []rig.Message // each partition in order
	Avro     int           // how many of their values were Avro
}

// Read returns what has been committed to the topics, by name.
func (r Reader) Read(t testing.TB, brokers, registryURL string, topics ...string) map[string]Topic {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var complaints strings.Builder
	program := exec.CommandContext(ctx, r.command[0], slices.Concat(r.command[1:], []string{brokers, registryURL}, topics)...)
	program.Stderr = &complaints
	output, err := program.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", r.Name, errors.Join(err, ctx.Err()), &complaints)
	}
	found := map[string]Topic{}
	for text := range strings.Lines(string(output)) {
		var line struct {
			Topic, Key string
			Timestamp  int64
			Headers    map[string]string
			Value      *string
			Avro       bool
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("%s: %v in %.200s", r.Name, err, text)
		}
		message := rig.Message{Key: line.Key, Headers: line.Headers, At: time.UnixMilli(line.Timestamp)}
		if line.Value != nil {
			message.Raw = []byte(*line.Value)
		}
		topic := found[line.Topic]
		topic.Messages = append(topic.Messages, message)
		if line.Avro {
			topic.Avro++
		}
		found[line.Topic] = topic
	}
	return found
}
