// Command profiled is nowstream with Go's profiler on. It writes cpu.pprof, and heap.pprof of the heap at its largest, to the folder in PROFILE.
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime/metrics"
	"runtime/pprof"
	"time"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() {
	cpu, err := os.Create(filepath.Join(os.Getenv("PROFILE"), "cpu.pprof"))
	if err := errors.Join(err, pprof.StartCPUProfile(cpu)); err != nil {
		log.Fatal(err)
	}
	go followHeap(filepath.Join(os.Getenv("PROFILE"), "heap.pprof"))
	status := cli.Main()
	pprof.StopCPUProfile()
	if err := cpu.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// followHeap writes the profile again whenever the live heap has grown by a tenth.
func followHeap(path string) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for peak := uint64(0); ; time.Sleep(50 * time.Millisecond) {
		metrics.Read(live)
		if size := live[0].Value.Uint64(); size > peak+peak/10 {
			peak = size
			var profile bytes.Buffer
			if err := errors.Join(pprof.WriteHeapProfile(&profile), os.WriteFile(path, profile.Bytes(), 0o600)); err != nil {
				log.Fatal(err)
			}
		}
	}
}
