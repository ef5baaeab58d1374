package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// Setting describes a key of a flat definition, for Connect's config validation.
type Setting struct {
	Key           string
	Type          string // in Connect's words: STRING, BOOLEAN, INT or LIST
	Default       string
	Choices       []string
	Required      bool
	Documentation string
}

// flatDeclarations lists what a definition may hold: a stream's settings but its name and its secret.
func flatDeclarations() []declaration {
	return slices.DeleteFunc(slices.Clone(declarations(reflect.TypeFor[Stream]())), func(d declaration) bool {
		return d.kind == kindSecret || d.key == "name"
	})
}

// StreamSettings lists the keys that StreamFromFlat takes. A map's entries are keys such as set.<field>.
func StreamSettings() []Setting {
	types := map[kind]string{kindBool: "BOOLEAN", kindNumber: "INT", kindList: "LIST"}
	var all []Setting
	for _, d := range flatDeclarations() {
		s := Setting{Key: d.key, Type: cmp.Or(types[d.kind], "STRING"), Default: d.fallback, Choices: slices.Clone(d.choices), Documentation: d.doc}
		switch {
		case d.key == "table":
			s.Required, s.Documentation = true, "A table or a database view."
		case d.kind == kindMap:
			s.Choices = nil // they are an entry's, not this key's
			s.Documentation += " Give each as `" + d.key + ".<field>`."
		}
		all = append(all, s)
	}
	return all
}

// Flat returns the stream's settings as Connect's API shows them, without its name and with no secret.
func (s Stream) Flat() map[string]string {
	flat := map[string]string{}
	for _, d := range flatDeclarations() {
		switch v := d.in(reflect.ValueOf(s)); {
		case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, v.Kind()) && v.IsNil():
		case d.key == reconcileInterval && !s.ReconcileIntervalSet, d.kind == kindText && d.choices != nil && v.IsZero():
			// Left open, which a value that is sent back would not be.
		case clearers[d.key] != "" && v.Len() == 0:
			flat[d.key] = clearers[d.key]
		case d.kind != kindMap:
			flat[d.key] = d.format(v)
		case v.Len() == 0:
			flat[d.key] = "" // so that the map of defaults stays cleared
		default:
			for field, value := range v.Seq2() {
				flat[d.key+"."+field.String()] = value.String()
			}
		}
	}
	return flat
}

// StreamFromFlat returns the stream that a definition makes of the defaults.
// Each error that it joins is a *SettingError.
func (c *Config) StreamFromFlat(name string, flat map[string]string) (Stream, error) {
	r, s, known := newReport(), c.Defaults.clone(), flatDeclarations()
	s.Name = name
	replaced := map[string]bool{}
	connect := c.connectKeys(encodingOf(s, flat))
	for _, key := range slices.Sorted(maps.Keys(flat)) {
		setting, field, isEntry := strings.Cut(key, ".")
		d, _, ok := find(known, setting)
		if !ok || isEntry && d.kind != kindMap {
			if !r.checkConnectKey(connect, key, flat[key]) {
				r.refuseFlat(key, known)
			}
			continue
		}
		v := d.in(reflect.ValueOf(&s).Elem())
		text := strings.TrimSpace(flat[key])
		if clearers[key] != "" && text == "" { // as a form sends what was not filled in
			continue
		}
		s.ReconcileIntervalSet = s.ReconcileIntervalSet || key == reconcileInterval && text != ""
		if d.kind == kindMap && !replaced[setting] { // as in the file; checkStream adds the masks of defaults
			v.Set(reflect.MakeMap(d.typ))
			replaced[setting] = true
		}
		switch {
		case isEntry:
			r.reject(key, setEntry(v, field, flat[key]))
		case text != "" && text == clearers[key]:
			r.reject(key, d.set(v, ""))
		default:
			r.reject(key, d.set(v, flat[key]))
		}
	}
	if s.IsPattern() {
		r.failf("table", "a stream defined at run time reads one table, and %s is a pattern", problem.Quote(s.Table)).
			Remedyf("name the table, or put the pattern in the workers' file")
		s.Name = ""
	}
	c.checkStream(&s, r)
	if err := r.err(); err != nil {
		return Stream{}, err
	}
	return s, nil
}

// refuseFlat never shows the value, which may be a credential.
func (r report) refuseFlat(key string, known []declaration) {
	workerWords := []string{"url", "uri", "path", "file", "password", "secret", "token", "user", "servicenow", "kafka", "registry", "mask_key", "api_key"}
	words := strings.ToLower(strings.ReplaceAll(key, ".", "_"))
	switch nearest := nearestKey(words, known); {
	case words != nearest && !strings.HasSuffix(words, "_"+nearest) &&
		slices.ContainsFunc(workerWords, func(word string) bool { return strings.Contains(words, word) }):
		r.failf(key, "%s is not a stream setting, and a definition is stored in Kafka, so it holds no URL, path or credential", problem.Quote(key)).
			Remedyf("remove it, and set it in the workers' file or environment")
	default:
		r.failf(key, "unknown key %s", problem.Quote(key)).Remedyf("did you mean %s?", nearest)
	}
}
