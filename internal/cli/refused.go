package cli

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/config"
)

const secretCheckInterval = time.Second

// loginSecrets is what a login by password sends. A file that cannot be read gives an empty string.
type loginSecrets struct{ password, client string }

func readLoginSecrets(login config.Login) loginSecrets {
	password, _ := login.Password.Reveal()
	client, _ := login.ClientSecret.Reveal()
	return loginSecrets{password, client}
}

// replace reports whether these are worth a new attempt. A file that is being rewritten is not yet.
func (s loginSecrets) replace(refused loginSecrets) bool {
	return s.password != "" && s.password != refused.password || s.client != "" && s.client != refused.client
}

// awaitNewPassword keeps the process from exiting after a refused password, since a supervisor would restart it.
// The instance counts failed logins until one succeeds, so no delay between restarts would be long enough.
// It returns the settings to try next, or nil if ctx ends.
func (a *app) awaitNewPassword(ctx context.Context, cfg *config.Config, refused loginSecrets, cause error, sighup <-chan os.Signal) *config.Config {
	if cfg.Listen != config.Off {
		defer a.serveWaiting(ctx, cfg, cause)()
	}
	a.log.Error("the login was refused; waiting, since more attempts would lock the account", "cause", cause,
		"next", "correct the password's file, or send SIGHUP to try again; SIGTERM or Ctrl-C exits")
	ticker := time.NewTicker(secretCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if readLoginSecrets(cfg.ServiceNow.Login).replace(refused) {
				return cfg
			}
		case <-sighup:
			reloaded, err := a.load(config.NeedInstance, config.NeedKafka)
			if err == nil {
				return reloaded
			}
			a.log.Error(notReloaded, "cause", err)
		}
	}
}

// serveWaiting only logs a failure, which is no reason to exit either.
func (a *app) serveWaiting(ctx context.Context, cfg *config.Config, cause error) (stop func()) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		a.log.Warn("cannot serve the API", "cause", err)
		return func() {}
	}
	a.log.Info("answering health checks", "url", "http://"+listener.Addr().String()+"/health")
	server := admin.NewServer(listener, cfg, a.log)
	server.CannotStart(cause)
	return background(ctx, func(ctx context.Context) {
		if err := server.Serve(ctx); err != nil {
			a.log.Warn("cannot serve the API", "cause", err)
		}
	})
}
