package config_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

func TestMalformedPrivacyRules(t *testing.T) {
	for rules, want := range map[string]string{
		"email: blank":                    "is not TABLE.COLUMN",
		"incident.caller_id.email: blank": "is not TABLE.COLUMN",
		"sys_user.email: hide":            "hide",
		"sys_user.email: ~":               "privacy",
		"sys_user.email: ''":              "privacy",
		"sys_user.email: hash":            "needs a key",
		"sys_user.sys_id: blank":          "identifies a row",
		"a.b: blank, A.B: omit":           "twice",
	} {
		if _, err := config.Parse([]byte("privacy: {"+rules+"}"), nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", rules, err, want)
		}
	}
}

func TestDefinitionsAndSharesAddToWhatDefaultsHides(t *testing.T) {
	cfg, err := config.Parse([]byte("defaults: {mask: {email: blank}, exclude_fields: [phone]}\n"+
		"shares: [{table: sys_user, mask: {name: blank}, exclude_fields: [title]}]"), nil)
	if err != nil {
		t.Fatal(err)
	}
	hidden := func(s config.Stream) string { return fmt.Sprint(slices.Sorted(maps.Keys(s.Mask)), s.ExcludeFields) }
	if got := hidden(cfg.Share("sys_user").Stream); got != "[email name] [phone title]" {
		t.Errorf("the share hides %s", got)
	}
	for want, flat := range map[string]map[string]string{
		"[email name] [phone title]": {"mask.name": "blank", "exclude_fields": "title"},
		"[email] [phone]":            {"mask": "", "exclude_fields": " "},
		"[] []":                      {"mask": "{}", "exclude_fields": "[]"},
	} {
		flat["table"] = "sys_user"
		for range 2 { // the second time as the API shows it
			s, err := cfg.StreamFromFlat("users", flat)
			if err != nil || hidden(s) != want {
				t.Errorf("%v hides %s, want %s: %v", flat, hidden(s), want, err)
			}
			flat = s.Flat()
		}
	}
}
