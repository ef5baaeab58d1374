package share

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
)

// The check of a key is stored in Kafka. It is slow to compute, so that guessing is slow, and salted with the share's address.
const (
	keyCheckRounds = 600_000
	keyCheckBytes  = 8
)

func (s *Share) hashes() bool {
	return slices.Contains(slices.Collect(maps.Values(s.settings.Mask)), config.MaskHash)
}

// withKeyRead returns the share with the present text of its key, so that a file that is rotated cannot change it within a run.
func (s *Share) withKeyRead() (*Share, error) {
	if !s.hashes() {
		return s, nil
	}
	key, err := s.settings.MaskKey.Reveal()
	if err != nil {
		return nil, fmt.Errorf("mask_key: %w", err)
	}
	pinned := *s
	pinned.settings.MaskKey = config.NewSecret(key)
	return &pinned, nil
}

// keyCheck differs for different keys. It is empty if nothing is hashed.
func (s *Share) keyCheck() (string, error) {
	var secrets []config.Secret
	if s.hashes() {
		secrets = append(secrets, s.settings.MaskKey)
	}
	if slices.Contains(slices.Collect(maps.Values(s.privacyRules())), config.MaskHash) {
		secrets = append(secrets, s.cfg.Defaults.MaskKey)
	}
	key := ""
	for _, secret := range secrets {
		text, err := secret.Reveal()
		if err != nil {
			return "", fmt.Errorf("mask_key: %w", err)
		}
		key += text
	}
	if key == "" {
		return "", nil
	}
	salt := fmt.Appendf(nil, "nowstream share %q %q %q", s.cfg.ServiceNow.URL, s.cfg.Name, s.settings.Name)
	sum, err := pbkdf2.Key(sha256.New, key, salt, keyCheckRounds, keyCheckBytes)
	return hex.EncodeToString(sum), err
}
