package privacy

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds to run")

func TestNothingPrivateLeaves(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			folder := confine(t)
			rig.Run(t, sandbox.Options{Instance: simulator.Options{Seed: seed}}, func(r *rig.Rig) { trySeed(r, seed) })
			searchFiles(t, folder)
		})
	}
}

func trySeed(r *rig.Rig, seed uint64) {
	w := newWorld(r.Instance, rand.New(rand.NewPCG(seed, 0)))
	if seed%2 == 1 {
		w.DenyTable("sys_glide_object")
	}
	w.Configure(func(b *simulator.Behavior) { b.OmitEmptyValues = w.random.IntN(2) == 0 })
	for i, turn := range turns {
		if !turn.adds {
			w.AddColumn("u_person", simulator.Column{Name: turning(i)})
		}
	}
	time.Sleep(time.Hour)

	first, second := w.draw("a"), w.draw("b")
	running := start(r, w.file(first))
	reload := func(s settings) {
		if err := running.Reload(context.Background(), r.Load("first", w.file(s))); err != nil {
			r.T.Fatal(err)
		}
	}
	changes := []func(){func() {
		w.rules["u_person.later"], w.private = w.oneOf("hash", "blank", "omit"), append(w.private, "later")
		reload(first)
	}}
	for i, turn := range turns {
		changes = append(changes, func() {
			turn.apply(w.Instance, "u_person", turning(i), stampOf(w.Instance, w.random.IntN(2) == 0))
			w.private = append(w.private, turning(i))
		})
	}
	for _, i := range w.random.Perm(len(changes)) {
		time.Sleep(time.Duration(21+w.random.IntN(10)) * time.Second)
		changes[i]()
		w.plant()
	}
	time.Sleep(time.Minute)
	running.searchPages()

	// The second streams read what the first ones saw come, and what is left of a column that has gone since.
	w.drop(turning(w.random.IntN(len(turns))))
	if w.random.IntN(2) == 0 {
		running.stop()
		running.searchLog()
		running = start(r, w.file(second))
	} else {
		reload(second)
	}
	time.Sleep(150 * time.Second)
	running.searchPages()
	for _, s := range running.Streams() {
		if s.Error != "" {
			r.T.Errorf("%s has failed: %s", s.Name, s.Error)
		}
	}
	running.stop()
	running.searchLog()
	searchSchemas(r)

	// A worker that published nothing would pass all of the above.
	topics := searchTopics(r)
	for _, s := range []settings{first, second} {
		for topic, settings := range s.topics {
			if !strings.Contains(topics[topic], open) {
				r.T.Errorf("%s holds no public value: %s", topic, settings)
			}
		}
	}
	if !strings.Contains(topics["b-stream-0"], open+"released") {
		r.T.Error("the encrypted column that a rule publishes is missing")
	}
	if topics[r.OffsetStore().DeadLetters] == "" {
		r.T.Error("there is no dead letter to search")
	}
}

// turning names the column that one of the turns makes secret.
func turning(i int) string { return strings.ReplaceAll(turns[i].name, " ", "_") }
