// Package consumers installs the stock tools that the recipes in examples/consumers are for.
// Each function returns the start of a command line.
package consumers

import (
	_ "embed" // for the programs
	"os"
	"path/filepath"
	"testing"

	"github.com/nowstream/nowstream/test/interop/deps"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/testtool"
)

var (
	//go:embed flink.pom.xml
	flinkPOM string
	//go:embed RunSql.java
	runSQL string
	//go:embed streams.pom.xml
	streamsPOM string
	//go:embed connect.pom.xml
	connectPOM string
	//go:embed PrintingSink.java
	printingSink string
	//go:embed iceberg.pom.xml
	icebergPOM string
	//go:embed debezium.pom.xml
	debeziumPOM string
	//go:embed read_iceberg.py
	readIceberg string
)

// Flink runs RunSql.java.
func Flink(t testing.TB) []string {
	t.Helper()
	return java(t, deps.Compile(t, deps.ClassPath(t, flinkPOM), "RunSql", runSQL), "RunSql")
}

// Streams runs a Kafka Streams application, given as the source of its one class.
func Streams(t testing.TB, class, source string) []string {
	t.Helper()
	return java(t, deps.Compile(t, deps.ClassPath(t, streamsPOM), class, source), class)
}

// Connect runs a standalone worker, which has the connector PrintingSink.
func Connect(t testing.TB) []string {
	t.Helper()
	classPath := deps.Compile(t, deps.ClassPath(t, connectPOM), "PrintingSink", printingSink)
	// Connect finds a connector by this file, or else by a slow scan of every class.
	dir := t.TempDir()
	services := filepath.Join(dir, "META-INF", "services")
	must(t, os.MkdirAll(services, 0o750))
	must(t, os.WriteFile(filepath.Join(services, "org.apache.kafka.connect.sink.SinkConnector"), []byte("PrintingSink\n"), 0o600))
	return java(t, dir+string(os.PathListSeparator)+classPath, "org.apache.kafka.connect.cli.ConnectStandalone")
}

// ConnectPlugins returns a plugin.path with Iceberg's sink and Debezium's transforms.
func ConnectPlugins(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, pom := range map[string]string{"iceberg": icebergPOM, "debezium": debeziumPOM} {
		must(t, os.Symlink(filepath.Dir(deps.ClassPath(t, pom)), filepath.Join(dir, name)))
	}
	return dir
}

// ReadIceberg runs read_iceberg.py.
func ReadIceberg(t testing.TB) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "read_iceberg.py")
	must(t, os.WriteFile(path, []byte(readIceberg), 0o600))
	return []string{readers.Interpreter(t), path}
}

// java gives the program a temporary folder of its own, since it is killed and leaves its state there.
func java(t testing.TB, classPath, class string) []string {
	t.Helper()
	return []string{
		testtool.Path(t, "java"), "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8",
		"-Djava.io.tmpdir=" + t.TempDir(), "-cp", classPath, class,
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
