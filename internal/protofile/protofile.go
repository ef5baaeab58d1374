// Package protofile reads a Protobuf schema from its text, as a schema registry holds it.
package protofile

import (
	"context"
	"io"
	"io/fs"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The files that registries know without a reference, beside Protobuf's well-known types.
const (
	Date      = "google/type/date.proto"
	TimeOfDay = "google/type/timeofday.proto"
	Decimal   = "confluent/type/decimal.proto"
	Meta      = "confluent/meta.proto"
)

// builtIn declares as much of those files as it takes to read a schema that imports them.
var builtIn = map[string]string{
	Date:      `package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	TimeOfDay: `package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
	Decimal:   `package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	Meta: `package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }`,
}

// Parse checks a schema as protoc would. It never opens a file.
func Parse(text string) (protoreflect.FileDescriptor, error) {
	const name = "default" // what Confluent's clients call a schema's own file
	open := func(path string) (io.ReadCloser, error) {
		if path == name {
			return io.NopCloser(strings.NewReader(text)), nil
		}
		if declarations, ok := builtIn[path]; ok {
			return io.NopCloser(strings.NewReader(`syntax = "proto3"; ` + declarations)), nil
		}
		return nil, fs.ErrNotExist
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open})}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}
