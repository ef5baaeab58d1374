//go:build unix

package store

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func releasePages(address, size uintptr) error {
	return unix.Madvise(unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), unix.MADV_DONTNEED)
}
