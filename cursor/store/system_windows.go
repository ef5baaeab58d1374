package store

import "golang.org/x/sys/windows"

// releasePages unlocks pages that are not locked, which takes them out of the working set.
func releasePages(address, size uintptr) error { return windows.VirtualUnlock(address, size) }
