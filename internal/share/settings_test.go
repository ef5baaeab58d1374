package share

import (
	"slices"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

func TestARunSurvivesNewSettingsAtTheirDefault(t *testing.T) {
	settings := func(added bool, style string, tidy bool, retries int) runSettings {
		rule := map[string]any{"action": "fail"}
		values := map[string]any{"format": "json", "endpoint": map[string]any{"url": "/a", "errors": []any{rule}}}
		atDefault := []config.Place{{Block: "Share", Path: []string{"format"}}, {Block: "EndpointError", Path: []string{"endpoint", "errors", "0", "action"}}}
		if added {
			values["style"], values["tidy"], rule["retries"] = style, tidy, retries
		}
		if style == "plain" {
			atDefault = append(atDefault, config.Place{Block: "Share", Path: []string{"style"}})
		}
		if tidy {
			atDefault = append(atDefault, config.Place{Block: "Share", Path: []string{"tidy"}})
		}
		if retries == 3 {
			atDefault = append(atDefault, config.Place{Block: "EndpointError", Path: []string{"endpoint", "errors", "0", "retries"}})
		}
		return digestsOf(values, atDefault)
	}
	older, defaults, changed := settings(false, "", false, 0), settings(true, "plain", true, 3), settings(true, "bold", false, 4)
	all := []string{"endpoint", "style", "tidy"}
	for name, c := range map[string]struct {
		began, now runSettings
		want       []string
	}{
		"added at their default": {older, defaults, nil},
		"added and set":          {older, changed, all},
		"set":                    {defaults, changed, all},
		"back to their default":  {changed, defaults, all},
	} {
		if got := c.now.changedSince(position{Settings: c.began.digests}); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v differ, want %v", name, got, c.want)
		}
	}
}

func TestARunOfFormatOneResumesWithItsKey(t *testing.T) {
	cfg := config.Default()
	share := &Share{cfg: cfg, settings: cfg.Share("incident")}
	share.settings.Mask, share.settings.MaskKey = map[string]string{"number": config.MaskHash}, config.NewSecret("key")
	now, err := share.runSettings()
	if err != nil {
		t.Fatal(err)
	}
	// Format 1 digested the key as it prints, and had no check.
	if changed := now.changedSince(position{Settings: now.digests}); len(changed) > 0 || now.digests["mask_key"] != digest("[hidden]") {
		t.Errorf("%v differ", changed)
	}
}
