package config

// Endpoint is a paged API that a share reads instead of a table.
type Endpoint struct{}
