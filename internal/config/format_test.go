package config

import "testing"

func TestAnEndpointShareIsPlainJSON(t *testing.T) {
	for setting, want := range map[string]string{
		"format: connect_json": "no dictionary…format: json",
		"envelope: debezium":   "envelope is for tables",
		"key_format: record":   "key_format is for tables",
	} {
		_, err := Parse([]byte("shares: [{name: x, "+setting+", endpoint: {url: 'https://api.test/items', items: '$[*]'}}]"), nil)
		wantProblems(t, err, want)
	}
}
