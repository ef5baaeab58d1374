package admin

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status/version"
)

const (
	pluginName  = "ServiceNowSourceConnector"
	pluginClass = "nowstream." + pluginName

	commonGroup = "Common"
	streamGroup = "Stream"
)

// isPlugin takes the short names that Connect takes, in any package, and the product's own.
func isPlugin(class string) bool {
	short := strings.TrimSpace(class[strings.LastIndex(class, ".")+1:])
	return strings.EqualFold(short, pluginName) || strings.EqualFold(short+"Connector", pluginName) || strings.EqualFold(short, "nowstream")
}

func checkPlugin(r *http.Request) error {
	if !isPlugin(r.PathValue("class")) {
		return refusef(http.StatusNotFound, "Plugin %s not found; the only one is %s", r.PathValue("class"), pluginClass)
	}
	return nil
}

func (s *server) plugins(w http.ResponseWriter, _ *http.Request) error {
	type plugin struct {
		Class   string `json:"class"`
		Type    string `json:"type"`
		Version string `json:"version"`
	}
	release, _ := version.Info()
	return reply(w, http.StatusOK, []plugin{{pluginClass, sourceType, release}})
}

type keyDefinition struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Required      bool     `json:"required"`
	Default       *string  `json:"default_value"`
	Importance    string   `json:"importance"`
	Documentation string   `json:"documentation"`
	Group         string   `json:"group"`
	Width         string   `json:"width"`
	DisplayName   string   `json:"display_name"`
	Dependents    []string `json:"dependents"`
	Order         int      `json:"order"`
}

type keyValue struct {
	Name        string   `json:"name"`
	Value       *string  `json:"value"`
	Recommended []string `json:"recommended_values"`
	Errors      []string `json:"errors"`
	Visible     bool     `json:"visible"`
}

type keyInfo struct {
	Definition keyDefinition `json:"definition"`
	Value      keyValue      `json:"value"`
}

func describe(setting config.Setting, group string, order int) keyInfo {
	d := keyDefinition{
		Name: setting.Key, Type: setting.Type, Required: setting.Required, Importance: "MEDIUM", Documentation: setting.Documentation,
		Group: group, Width: "MEDIUM", DisplayName: setting.Key, Dependents: []string{}, Order: order,
	}
	if setting.Required {
		d.Importance = "HIGH"
	}
	if setting.Default != "" {
		d.Default = &setting.Default
	}
	return keyInfo{d, keyValue{Name: setting.Key, Value: d.Default, Recommended: append([]string{}, setting.Choices...), Errors: []string{}, Visible: true}}
}

// keys describes every key of a definition, with the defaults that this worker would apply.
func (s *server) keys() []keyInfo {
	var all []keyInfo
	for i, setting := range []config.Setting{
		{Key: nameKey, Type: "STRING", Required: true, Documentation: "The stream's name."},
		{Key: classKey, Type: "STRING", Default: pluginClass, Documentation: "There is one plugin, so this may be left out."},
		{Key: tasksKey, Type: "INT", Default: "1", Documentation: "A stream is one task, whatever this says."},
	} {
		all = append(all, describe(setting, commonGroup, i+1))
	}
	defaults := s.Backend.Config().Defaults.Flat()
	for i, setting := range config.StreamSettings() {
		if value, set := defaults[setting.Key]; set {
			setting.Default = value
		}
		all = append(all, describe(setting, streamGroup, i+1))
	}
	return all
}

func (s *server) pluginConfig(w http.ResponseWriter, r *http.Request) error {
	if err := checkPlugin(r); err != nil {
		return err
	}
	var definitions []keyDefinition
	for _, key := range s.keys() {
		definitions = append(definitions, key.Definition)
	}
	return reply(w, http.StatusOK, definitions)
}

func (s *server) validate(w http.ResponseWriter, r *http.Request) error {
	if err := checkPlugin(r); err != nil {
		return err
	}
	given, err := decode[settings](r, settingsShape)
	if err != nil {
		return err
	}
	select {
	case s.validating <- struct{}{}:
		defer func() { <-s.validating }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	flat := given.over(nil)
	_, mistakes, err := s.check(r.Context(), strings.TrimSpace(flat[nameKey]), flat)
	if err != nil {
		return err
	}
	byKey := map[string][]string{}
	for _, mistake := range mistakes {
		byKey[mistake.Key] = append(byKey[mistake.Key], mistake.Error())
	}
	keys := s.keys()
	for i := range keys {
		v := &keys[i].Value
		if value, ok := flat[v.Name]; ok {
			v.Value = &value
		}
		v.Errors = append(v.Errors, byKey[v.Name]...)
		delete(byKey, v.Name)
	}
	// A key that is no setting is listed without its value, which may be a credential.
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		stray := describe(config.Setting{Key: key, Type: "STRING"}, streamGroup, len(keys)+1)
		stray.Value.Errors = byKey[key]
		keys = append(keys, stray)
	}
	return reply(w, http.StatusOK, struct {
		Name       string    `json:"name"`
		ErrorCount int       `json:"error_count"`
		Groups     []string  `json:"groups"`
		Configs    []keyInfo `json:"configs"`
	}{pluginClass, len(mistakes), []string{commonGroup, streamGroup}, keys})
}
