// Package docs holds only tests, which keep the manual true: they load each yaml block, run each sh block and follow each link.
//
// A page's sh blocks run in order, in one shell and a sandbox of the page's own, with the documented addresses and login
// replaced by the sandbox's. A command that names any other address fails the test, and is not run.
//
//   - A command must succeed, unless its line has a comment such as "# exits 3".
//   - nowstream.yaml holds the page's latest yaml block, and examples/ is a copy of the real one.
//   - Without --config or NOWSTREAM_TABLES, there is one stream: incident.
//   - `nowstream run` is left running once it is healthy. A command that needs a worker gets one if none runs.
//   - `demo`, `simulate` and a kcat that never ends are stopped once they have shown that they work.
//   - The programs in notRun are logged and left out. Any other that is unknown fails the test.
package docs
