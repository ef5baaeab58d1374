package config

// Sealed is a Config that only this module can read or change. Other programs know it as connector.Config,
// so no setting can be changed after it was validated, and no field of Config is part of the Go API.
type Sealed struct{ config Config }

// Seal wraps a copy of c.
func Seal(c *Config) *Sealed { return &Sealed{*c} }

// Unseal returns the settings. It is no method, since other programs could call that.
func Unseal(s *Sealed) *Config { return &s.config }
