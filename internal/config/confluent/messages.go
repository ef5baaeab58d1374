package confluent

import (
	"cmp"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
)

// unknownRegistry stands in for an address that a managed connector does not state. It cannot resolve.
const unknownRegistry = "https://schema-registry.invalid"

type defaults struct {
	Active        *bool             `yaml:"active,omitempty"`
	Format        string            `yaml:"format"`
	Values        string            `yaml:"values"`
	References    string            `yaml:"references,omitempty"`
	Actions       []string          `yaml:"actions,flow"`
	ExcludeFields []string          `yaml:"exclude_fields,omitempty,flow"`
	Rename        map[string]string `yaml:"rename,omitempty"`
	Mask          map[string]string `yaml:"mask,omitempty"`
}

// importFormat chooses the messages that are nearest to those that consumers know.
func (im *importer) importFormat() {
	out := &im.out.Defaults
	out.Format, out.Values, out.Actions = config.JSON, config.Raw, []string{config.Insert, config.Update}
	format := strings.ToLower(cmp.Or(im.take("output.data.format"), im.take("value.converter")))
	registryURL := im.address("value.converter.schema.registry.url")
	envelope := strings.HasSuffix(format, ".jsonconverter") && !strings.EqualFold(im.options["value.converter.schemas.enable"], "false")
	registryLogin := im.drop("value.converter.basic.auth.user.info", "value.converter.schema.registry.basic.auth.user.info")
	im.drop("value.converter", "value.converter.schemas.enable", "value.converter.basic.auth.credentials.source", "key.converter", "output.key.format")
	im.dropFamily("key.converter.")

	switch {
	case strings.Contains(format, "avro"):
		out.Format, out.References = config.Avro, config.ReferenceID
	case strings.Contains(format, "protobuf"):
		out.Format = config.Protobuf
	case format == "json_sr", strings.Contains(format, "jsonschema"):
		out.Format = config.JSONSchemaFormat
	case envelope:
		out.Format = config.ConnectJSON
	case format != "json" && !strings.HasSuffix(format, ".jsonconverter"):
		im.todof("the file names no format that is offered here, so values are plain JSON; set format: avro if the worker's converter was Avro")
	}
	if (config.Stream{Format: out.Format}).NeedsRegistry() {
		im.out.Registry.URL = cmp.Or(registryURL, unknownRegistry)
		if registryURL == "" {
			im.todof("schema_registry.url is a placeholder; replace it or set SCHEMA_REGISTRY_URL, and give the registry's login")
		} else if registryLogin {
			im.todof("set SCHEMA_REGISTRY_USERNAME and SCHEMA_REGISTRY_PASSWORD")
		}
		im.changef("the schema is servicenow.<table>, made from the dictionary; a registry may refuse it under the old subject, so prefer a new topic")
	}
	im.changef("the key is the row's sys_id as plain text, so a row may move to another partition")
	im.changef("a reference is its bare sys_id, never an object with a link; other values stay strings until you remove values: raw")
	im.changef("messages gain the headers action, collection_timestamp_ms, table_name and nowstream.*")
	im.changef("password and encrypted columns are never published")
	im.changef("messages are written in transactions; read with isolation.level=read_committed to see no version twice")
	im.changef("deletes stay unpublished until you add delete to actions")
}

// importTransforms carries over the transforms that hold data back or rename it.
func (im *importer) importTransforms() {
	out := &im.out.Defaults
	out.Rename, out.Mask = map[string]string{}, map[string]string{}
	for _, alias := range im.list("transforms") {
		prefix := "transforms." + strings.ToLower(alias) + "."
		class := im.take(prefix + "type")
		class = class[strings.LastIndex(class, ".")+1:]
		switch class {
		case "ReplaceField$Value":
			im.importReplaceField(prefix)
		case "MaskField$Value":
			for _, field := range im.list(prefix + "fields") {
				out.Mask[im.column(field)] = config.MaskBlank
			}
			im.changef("masked fields are blank, whatever the transform put in their place")
		default:
			im.dropFamily(prefix)
			im.holdBack("the transform %.40q (%.40q) was not imported; rebuild it with filter, skip_if, set, rename or key_field", alias, class)
		}
	}
	if strings.EqualFold(im.take("csfle.enabled"), "true") {
		im.holdBack("field-level encryption is not offered; mask or exclude the fields that were encrypted")
	}
}

func (im *importer) importReplaceField(prefix string) {
	out := &im.out.Defaults
	for _, field := range im.list(prefix+"exclude", prefix+"blacklist") {
		field = im.column(field)
		if field == "sys_id" {
			im.changef("sys_id is always in the value")
		} else {
			out.ExcludeFields = append(out.ExcludeFields, field)
		}
	}
	if included := im.list(prefix+"include", prefix+"whitelist"); len(included) > 0 {
		for i, field := range included {
			included[i] = im.column(field)
		}
		for i := range im.out.Streams {
			im.out.Streams[i].keepOnly(included)
		}
	}
	for _, pair := range im.list(prefix + "renames") {
		field, name, _ := strings.Cut(pair, ":")
		out.Rename[im.column(field)] = name
	}
}

// column undoes the renames of earlier transforms, since our settings name the table's own columns.
func (im *importer) column(field string) string {
	for column, name := range im.out.Defaults.Rename {
		if name == field {
			return column
		}
	}
	return field
}

// holdBack keeps every stream from running, since it might publish what the old connector withheld.
func (im *importer) holdBack(format string, args ...any) {
	im.out.Defaults.Active = new(false)
	im.todof(format+", then remove active: false from defaults", args...)
}
