// Package interop runs the built program against Apache Kafka, and has Kafka's own clients judge the topics.
// Its tests need the build tag interop: run them with `make interop`.
package interop
