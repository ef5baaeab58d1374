package config

import (
	"fmt"
	"strings"
	"unique"
)

const (
	fileSuffix     = "_file"
	maxSecretBytes = 1 << 20
)

// Secret is a credential, given as text or as a file. It never prints.
type Secret struct {
	// A handle compares by value, yet fmt sees only an address, even where it cannot call Format.
	text unique.Handle[string]
	file string
}

// NewSecret wraps text.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{text: unique.Make(text)}
}

// NewFileSecret names a file that holds the secret.
func NewFileSecret(path string) Secret { return Secret{file: path} }

// IsSet reports whether the user gave the secret.
func (s Secret) IsSet() bool { return s != Secret{} }

// Reveal returns the current value; a file is read again, so that rotation needs no restart.
// Its error is retriable, since a file may be caught in the middle of a rotation.
func (s Secret) Reveal() (string, error) {
	switch {
	case !s.IsSet():
		return "", nil
	case s.file == "":
		return s.text.Value(), nil
	}
	content, err := readText(s.file, maxSecretBytes)
	if err != nil {
		return "", fmt.Errorf("read a secret: %w", err)
	}
	text := strings.Trim(string(content), "\r\n")
	if text == "" {
		return "", fmt.Errorf("read a secret: %s is empty", s.file)
	}
	return text, nil
}

// String says only whether the secret is set.
func (s Secret) String() string {
	if !s.IsSet() {
		return ""
	}
	return "[hidden]"
}

// Format hides the secret from every verb of fmt.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(s.String())) }

// MarshalText hides the secret from JSON, YAML and slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
