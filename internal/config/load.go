package config

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/sethvargo/go-envconfig"
	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/problem"
)

const maxConfigBytes = 4 << 20

// Default returns every default, with no instance, brokers or streams.
func Default() *Config {
	c := new(Config)
	applyDefaults(reflect.ValueOf(c).Elem())
	return c
}

// Load reads the file, unless path is empty, and then the process's environment, which overrides it.
// It reports all problems together. What a command cannot do without is left to Require.
func Load(path string) (*Config, error) { return loadFile(path, envconfig.OsLookuper()) }

// LoadWithoutSecrets is Load where no secret is at hand. Its result can be checked, and must not be run.
func LoadWithoutSecrets(path string) (*Config, error) { return loadFile(path, withoutSecrets{}) }

// withoutSecrets is the environment with a stand-in for the mask key, which is the one secret that loading asks for.
type withoutSecrets struct{}

func (withoutSecrets) Lookup(name string) (string, bool) {
	switch name {
	case envPrefix + "MASK_KEY":
		return "unknown", true
	case envPrefix + "MASK_KEY_FILE":
		return "", false
	}
	return os.LookupEnv(name)
}

func loadFile(path string, variables envconfig.Lookuper) (*Config, error) {
	var text []byte
	if path != "" {
		var err error
		text, err = readText(path, maxConfigBytes)
		if err != nil {
			return nil, problem.Usagef("read the configuration: %w", err).Remedyf("give --config the path of a YAML file of settings")
		}
	}
	return load(path, text, variables)
}

// Parse is Load without the file system.
func Parse(yaml []byte, env map[string]string) (*Config, error) {
	if len(yaml) > maxConfigBytes {
		return nil, problem.Usagef("the configuration is larger than the limit of %d MB", maxConfigBytes>>20).
			Remedyf("move repeated settings to defaults, and long lists of ids to files")
	}
	return load("", yaml, envconfig.MapLookuper(env))
}

func load(path string, text []byte, variables envconfig.Lookuper) (*Config, error) {
	file := ""
	if path != "" {
		file = path + ": "
	}
	root, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%s%w", file, err)
	}
	d := decoder{report: newReport(), locate: func(line int) origin {
		return origin{name: fmt.Sprintf("%sline %d", file, line), line: line}
	}}

	// Streams and shares are read last, since they start from what the rest makes of defaults.
	c := Default()
	var general []entry
	lists := map[string][]*yaml.Node{}
	for _, e := range d.entries(root, "", 0) {
		if e.key.Value == "streams" || e.key.Value == "shares" {
			lists[e.key.Value] = items(e.value)
		} else {
			general = append(general, e)
		}
	}
	if err := checkInheritance(general, slices.Concat(lists["streams"], lists["shares"])); err != nil {
		return nil, fmt.Errorf("%s%w", file, err)
	}
	d.block(reflect.ValueOf(c).Elem(), general, "")
	tables := c.applyEnvironment(d.report, variables)
	_, c.ListenSet = d.origins["listen"]
	c.check(d.report)
	c.checkPrivacy(d.report)

	d.report = d.inherited()
	c.checkDefaults(d.report)
	c.readStreams(d, lists["streams"], tables)
	c.readShares(d, lists["shares"])

	if err := d.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// inherited returns the report in which the keys under defaults stand alone, as a stream's do.
func (r report) inherited() report {
	origins := map[string]origin{}
	for key, at := range r.origins {
		if key, ok := strings.CutPrefix(key, "defaults."); ok {
			origins[key] = at
		}
	}
	return report{problems: r.problems, origins: origins}
}

// listed is an item of streams or shares, not yet decoded.
type listed struct {
	decoder
	settings []entry
}

// listed expands the short form, in which an item is only a table's name.
func (d decoder) listed(nodes []*yaml.Node, path string) []listed {
	var all []listed
	for _, n := range nodes {
		n = resolve(n)
		if isNull(n) {
			continue
		}
		item := d
		item.report = d.fork(d.locate(n.Line))
		if n.Kind != yaml.ScalarNode {
			all = append(all, listed{item, d.entries(n, path, 0)})
			continue
		}
		for _, table := range splitList(n.Value) {
			key := &yaml.Node{Kind: yaml.ScalarNode, Value: "table", Line: n.Line}
			all = append(all, listed{item, []entry{{key, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: table}}}})
		}
	}
	return all
}

// readStreams sets the streams to the file's or, if tables has any, to those: an entry keeps the settings of
// the file's streams that have it as their name or table.
func (c *Config) readStreams(d decoder, nodes []*yaml.Node, tables []string) {
	names := map[string]bool{}
	add := func(s Stream, r report) {
		c.checkStream(&s, r)
		name := strings.ToLower(cmp.Or(s.Name, strings.ReplaceAll(s.Table, "*", "%")))
		if names[name] && name != "" {
			r.failf("name", "there are two streams named %s", problem.Quote(name)).Remedyf("remove one, or give it another name")
		}
		names[name] = true
		c.Streams = append(c.Streams, s)
	}
	tables = lowerAll(tables)
	inFile := map[string]bool{}
	for _, item := range d.listed(nodes, "streams.") {
		s := c.Defaults.clone()
		item.block(reflect.ValueOf(&s).Elem(), item.settings, "")
		name, table := strings.ToLower(s.Name), strings.ToLower(s.Table)
		inFile[name], inFile[table] = true, true
		if len(tables) == 0 || slices.Contains(tables, name) || slices.Contains(tables, table) {
			add(s, item.report)
		}
	}
	for _, table := range tables {
		if !inFile[table] {
			s := c.Defaults.clone()
			s.Table = table
			add(s, d.fork(origin{name: tablesVariable}))
		}
	}
}

func (c *Config) readShares(d decoder, nodes []*yaml.Node) {
	names := map[string]bool{}
	for _, item := range d.listed(nodes, "shares.") {
		s := c.newShare()
		if slices.ContainsFunc(item.settings, func(e entry) bool { return e.key.Value == "endpoint" && !isNull(e.value) }) {
			s = c.newEndpointShare()
		}
		item.block(reflect.ValueOf(&s).Elem(), item.settings, "")
		c.checkShare(&s, item.report)
		name := strings.ToLower(s.Name)
		if names[name] && name != "" {
			item.failf("name", "there are two shares named %s", problem.Quote(name)).Remedyf("remove one, or give it another name")
		}
		names[name] = true
		c.Shares = append(c.Shares, s)
	}
}
