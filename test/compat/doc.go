// Package compat holds only tests, of the two promises made to users: what a release has stored can be resumed by
// every later one, and no name that users script against goes away.
//
// testdata/format-N has a folder for each phase, with the settings, the instance's writes and every topic as a release
// left them. Those folders are never written again. testdata/names lists the promised names.
//
// To record new names, a new phase or the folder of a new format:
//
//	go test ./test/compat -update
//
// That only ever adds. Before the first release, and never after it, everything can be recorded afresh:
//
//	rm -r test/compat/testdata && go test ./test/compat -update
package compat
