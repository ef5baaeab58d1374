// Package deps installs the Java and Python libraries that the trials run. They are kept outside the tree, in
// NOWSTREAM_TEST_CACHE or the user's cache folder, under a hash of what names them.
package deps

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nowstream/nowstream/test/testtool"
)

// ClassPath returns a class path with every dependency of a pom.xml, given as its text.
func ClassPath(t testing.TB, pom string) string {
	t.Helper()
	dir := cached(t, "jars", pom, func(dir string) {
		run(t, testtool.Path(t, "mvn"), "--batch-mode", "--quiet", "--file", write(t, dir, "pom.xml", pom),
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory="+dir)
	})
	return filepath.Join(dir, "*")
}

// Compile returns classPath with one more class, compiled from its source. A warning is an error.
func Compile(t testing.TB, classPath, class, source string) string {
	t.Helper()
	dir := cached(t, "classes", classPath+source, func(dir string) {
		// Some jars name others that do not exist, or carry annotation processors.
		run(t, testtool.Path(t, "javac"), "-Xlint:all,-path", "-Werror", "-proc:none", "-cp", classPath, "-d", dir, write(t, dir, class+".java", source))
	})
	return dir + string(os.PathListSeparator) + classPath
}

// Python returns the interpreter of a virtual environment that has the packages of a requirements.txt, given as its text.
func Python(t testing.TB, requirements string) string {
	t.Helper()
	dir := cached(t, "venv", requirements, func(dir string) {
		run(t, testtool.Path(t, "python3"), "-m", "venv", dir)
		run(t, filepath.Join(dir, "bin", "python"), "-m", "pip", "install", "--quiet", "--requirement", write(t, dir, "requirements.txt", requirements))
	})
	return filepath.Join(dir, "bin", "python")
}

// cached returns the folder for a key, which fill makes the first time.
func cached(t testing.TB, kind, key string, fill func(dir string)) string {
	t.Helper()
	userCache, _ := os.UserCacheDir() // empty without a home folder
	root := cmp.Or(os.Getenv("NOWSTREAM_TEST_CACHE"), filepath.Join(cmp.Or(userCache, os.TempDir()), "nowstream-interop"))
	dir := filepath.Join(root, fmt.Sprintf("%s-%.6x", kind, sha256.Sum256([]byte(key))))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	must(t, os.MkdirAll(root, 0o750))
	// The folder appears whole or not at all, whoever else is making it.
	partial, err := os.MkdirTemp(root, "partial-")
	must(t, err)
	defer func() { _ = os.RemoveAll(partial) }()
	fill(partial)
	if err := os.Rename(partial, dir); !os.IsExist(err) {
		must(t, err)
	}
	return dir
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	command := exec.Command(program, args...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
