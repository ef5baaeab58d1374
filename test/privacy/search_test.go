package privacy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/test/rig"
)

var planted = regexp.MustCompile(marker + `[a-zA-Z_ ,:-]*`)

// search fails the test if the text holds a private value, and says where that was planted.
func search(t *testing.T, where, text string) {
	t.Helper()
	if found := planted.FindAllString(text, -1); len(found) > 0 {
		t.Errorf("leak in %s: %q", where, slices.Compact(slices.Sorted(slices.Values(found))))
	}
}

func textOf(messages []rig.Message) string {
	var text strings.Builder
	for _, m := range messages {
		fmt.Fprintf(&text, "%s\n%s\n%s\n", m.Key, m.Headers, m.Raw)
	}
	return text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const apiAddress = "127.0.0.1:8083"

// worker is a connector that serves its API on the rig's network and logs at every level.
type worker struct {
	*connector.Connector
	rig  *rig.Rig
	stop func()

	mu  sync.Mutex
	log strings.Builder
}

func start(r *rig.Rig, file string) *worker {
	w := &worker{rig: r}
	w.Connector = connector.New(r.Load("first", file), connector.WithDialer(r.Network.Dial), connector.WithListener(must(r.Network.Listen(apiAddress))),
		connector.WithLogger(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx); err != nil {
			r.T.Error(err)
		}
	})
	w.stop = func() {
		cancel()
		running.Wait()
	}
	r.T.Cleanup(w.stop)
	return w
}

func (w *worker) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *worker) searchLog() {
	w.mu.Lock()
	defer w.mu.Unlock()
	search(w.rig.T, "the log", w.log.String())
}

func get(r *rig.Rig, url string) string {
	client := http.Client{Transport: &http.Transport{DialContext: r.Network.Dial, DisableKeepAlives: true}}
	reply, err := client.Do(must(http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)))
	if err != nil {
		r.T.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	return string(must(io.ReadAll(reply.Body)))
}

// searchPages reads every route of the API, for every stream. The status page shows nothing else.
func (w *worker) searchPages() {
	streams := w.Streams()
	for _, route := range admin.Routes() {
		path, reads := strings.CutPrefix(route, "GET ")
		if !reads {
			continue
		}
		paths := map[string]bool{}
		for _, s := range streams {
			paths[strings.NewReplacer("{name}", s.Name, "{task}", "0").Replace(path)] = true
		}
		for path := range paths {
			page := get(w.rig, "http://"+apiAddress+path)
			if search(w.rig.T, path, page); path == "/status" && !strings.Contains(page, streams[0].Name) {
				w.rig.T.Errorf("%s names no stream: %.200s", path, page)
			}
		}
	}
}

// searchTopics returns the text of each topic, those of state and dead letters included.
func searchTopics(r *rig.Rig) map[string]string {
	client := must(kgo.NewClient(kgo.SeedBrokers(r.Broker.Addr()), kgo.Dialer(r.Network.Dial)))
	defer client.Close()
	texts := map[string]string{}
	for _, topic := range slices.Sorted(maps.Keys(must(kadm.NewClient(client).ListTopics(context.Background())))) {
		texts[topic] = textOf(r.Messages(topic))
		search(r.T, "the topic "+topic, texts[topic])
	}
	return texts
}

func searchSchemas(r *rig.Rig) {
	var subjects []string
	if err := json.Unmarshal([]byte(get(r, r.Registry.URL()+"/subjects")), &subjects); err != nil || len(subjects) == 0 {
		r.T.Fatalf("the registry lists no subject: %v", err)
	}
	for _, subject := range subjects {
		address := r.Registry.URL() + "/subjects/" + subject + "/versions"
		var versions []int
		if err := json.Unmarshal([]byte(get(r, address)), &versions); err != nil {
			r.T.Fatal(err)
		}
		for _, version := range versions {
			search(r.T, "the schema "+subject, get(r, fmt.Sprint(address, "/", version)))
		}
	}
}

// confine gives the process one folder for all that it writes by default.
func confine(t *testing.T) fs.FS {
	folder := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "TMPDIR"} {
		t.Setenv(variable, folder)
	}
	t.Chdir(folder)
	return os.DirFS(folder)
}

func searchFiles(t *testing.T, folder fs.FS) {
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			search(t, "the file "+path, string(must(fs.ReadFile(folder, path))))
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
