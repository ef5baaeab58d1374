package config

import (
	"strings"
	"testing"
)

func TestMisspeltVariables(t *testing.T) {
	got := Misspelt([]string{
		"NOWSTREAM_FROMAT=avro", "kafka_brokers=x", "NOWSTREAM_TABLE=x", "SERVICENOW_PASWORD=secret",
		"NOWSTREAM_FORMAT=avro", "SERVICENOW_PASSWORD_FILE=x", "NOWSTREAM_PORT=tcp://10.0.0.1:8083", "KAFKA_OPTS=x", "PATH=/bin", "=",
	})
	equal(t, "warnings", strings.Split(got.String(), "\n"), []string{
		`the variable "NOWSTREAM_FROMAT" is ignored; did you mean NOWSTREAM_FORMAT?`,
		`the variable "kafka_brokers" is ignored; did you mean KAFKA_BROKERS?`,
		`the variable "NOWSTREAM_TABLE" is ignored; did you mean NOWSTREAM_TABLES?`,
		`the variable "SERVICENOW_PASWORD" is ignored; did you mean SERVICENOW_PASSWORD?`,
	})
}
