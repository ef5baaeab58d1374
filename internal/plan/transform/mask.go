package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Mask is how a field is hidden. The zero value hides nothing.
type Mask uint8

// The masks, weakest first.
const (
	Clear    Mask = iota
	Hash          // under the stream's key
	RuleHash      // under the key of the privacy rules, which no stream can choose
	Blank
)

// Hashes reports whether the mask makes text of a value.
func (m Mask) Hashes() bool { return m == Hash || m == RuleHash }

// MaskOf returns the mask of a field: its own, or that of a reference that it is dot-walked through, whichever hides more.
func MaskOf(t config.Transforms, field string) Mask {
	strongest := Clear
	for masked, how := range t.Mask {
		if field == masked || strings.HasPrefix(field, masked+".") {
			strongest = max(strongest, maskNamed(how))
		}
	}
	return strongest
}

func maskNamed(how string) Mask {
	if how == config.MaskHash {
		return Hash
	}
	return Blank
}

// maskKey is read once, so that one batch is never hashed under two keys. It is nil if nothing is hashed.
func maskKey(t config.Transforms) ([]byte, error) {
	if !slices.Contains(slices.Collect(maps.Values(t.Mask)), config.MaskHash) {
		return nil, nil
	}
	return reveal(t.MaskKey)
}

func reveal(secret config.Secret) ([]byte, error) {
	key, err := secret.Reveal()
	if err != nil {
		return nil, fmt.Errorf("mask_key: %w", err)
	}
	if key == "" {
		return nil, problem.Usagef("mask: hash has no key, and without one a hash can be reversed by guessing").Remedyf("set mask_key to a long random text")
	}
	return []byte(key), nil
}

// hasher reuses an HMAC for as long as the key stays the same.
type hasher struct {
	key []byte
	mac hash.Hash
	sum [sha256.Size]byte
}

// appendHash appends the text's HMAC-SHA256 in hexadecimal.
func (h *hasher) appendHash(dst, key, text []byte) []byte {
	if h.mac == nil || !hmac.Equal(h.key, key) {
		h.key, h.mac = key, hmac.New(sha256.New, key)
	}
	h.mac.Reset()
	h.mac.Write(text)
	return hex.AppendEncode(dst, h.mac.Sum(h.sum[:0]))
}
