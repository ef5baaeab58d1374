// Command profiled is nowstream with Go's profiler on. It writes cpu.pprof and heap.pprof to the folder in PROFILE.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() {
	cpu, cpuErr := os.Create(filepath.Join(os.Getenv("PROFILE"), "cpu.pprof"))
	heap, heapErr := os.Create(filepath.Join(os.Getenv("PROFILE"), "heap.pprof"))
	if err := errors.Join(cpuErr, heapErr, pprof.StartCPUProfile(cpu)); err != nil {
		log.Fatal(err)
	}
	status := cli.Main()
	pprof.StopCPUProfile()
	if err := errors.Join(pprof.WriteHeapProfile(heap), cpu.Close(), heap.Close()); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}
