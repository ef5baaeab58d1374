package cli

import (
	"log/slog"
	"os"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
)

// app is what all commands have in common: the flags that they share, the log and the two outputs.
type app struct {
	configPath string
	json       bool
	wait       time.Duration
	// parsed is set once the command line is accepted. Any error before that is a mistake in it.
	parsed bool

	stdout   *os.File
	stderr   *console
	log      *slog.Logger
	logLevel *slog.LevelVar
}

func newApp() *app {
	a := &app{stdout: os.Stdout, stderr: newConsole(os.Stderr), logLevel: new(slog.LevelVar)}
	options := &slog.HandlerOptions{Level: a.logLevel, ReplaceAttr: spellDuration}
	if a.stderr.terminal {
		a.log = slog.New(slog.NewTextHandler(a.stderr, options))
	} else {
		a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return a
}

// spellDuration keeps a duration from becoming bare nanoseconds in JSON.
func spellDuration(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.String(attr.Key, attr.Value.Duration().String())
	}
	return attr
}

// load reads the settings, makes sure that they hold what the command needs, and applies their log level.
func (a *app) load(needs ...config.Need) (*config.Config, error) {
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return nil, err
	}
	if err := cfg.Require(needs...); err != nil {
		return nil, err
	}
	return cfg, a.logLevel.UnmarshalText([]byte(cfg.LogLevel))
}

// instance makes the clients of a command that ends by itself. The caller closes them.
func (a *app) instance(cfg *config.Config) (*plan.Instance, error) {
	return plan.NewInstance(cfg, plan.ClientOptions{Logger: a.log, Once: true})
}
