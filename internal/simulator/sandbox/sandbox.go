// Package sandbox is everything that the connector talks to, inside one process: a simulated instance,
// a Kafka broker and a schema registry. The demo runs in it, and so do the tests.
package sandbox

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
)

// InstanceName is the instance_name of a sandbox, whose address has no label to take one from.
const InstanceName = "sandbox"

// Options shape a Sandbox. The zero value takes free loopback ports.
type Options struct {
	Instance     simulator.Options
	InstancePort int
	Broker       BrokerOptions
	Registry     RegistryOptions
	Tables       []string // the streams of Config and Env
}

// Sandbox is a running instance, broker and registry. The instance starts without data: see its Seed.
type Sandbox struct {
	Instance    *simulator.Instance
	InstanceURL string
	Broker      *Broker
	Registry    *Registry
	// Network is nil over real sockets. Its Dial and NewLink work either way.
	Network *Network

	// Env holds the variables that point a process at the sandbox, and Config is what they load to.
	Env    map[string]string
	Config *config.Config

	server *server
	// stateDir keeps the local copies of topics that end with the sandbox out of the user's cache folder.
	stateDir string
}

// Start serves a sandbox on loopback sockets.
func Start(opts Options) (*Sandbox, error) { return start(opts, nil) }

// StartVirtual serves a sandbox on a network in memory. Call it, and Close, inside a testing/synctest bubble,
// and give each pretended process the Dial of its own Network.NewLink.
func StartVirtual(opts Options) (*Sandbox, error) { return start(opts, new(Network)) }

func start(opts Options, network *Network) (*Sandbox, error) {
	opts.Broker.Network, opts.Registry.Network = network, network
	s := &Sandbox{Instance: simulator.New(opts.Instance), Network: network}
	if err := s.serve(opts); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) serve(opts Options) (err error) {
	// The instance listens first, since recorded state holds the virtual port that it then gets.
	s.server, err = serve(s.Network, opts.InstancePort, s)
	if err != nil {
		return fmt.Errorf("start the simulated instance: %w", err)
	}
	s.InstanceURL = s.server.url
	s.Broker, err = NewBroker(opts.Broker)
	if err != nil {
		return err
	}
	if s.Registry, err = NewRegistry(opts.Registry); err != nil {
		return err
	}
	if s.stateDir, err = os.MkdirTemp("", "nowstream-sandbox-"); err != nil {
		return fmt.Errorf("make a temporary state_dir: %w", err)
	}
	s.Env = s.environment(opts)
	s.Config, err = config.Parse(nil, s.Env)
	return err
}

func (s *Sandbox) environment(opts Options) map[string]string {
	user := simulator.User{Name: simulator.DefaultUsername, Password: simulator.DefaultPassword}
	if len(opts.Instance.Users) > 0 {
		user = opts.Instance.Users[0]
	}
	env := map[string]string{
		"SERVICENOW_URL":           s.InstanceURL,
		"SERVICENOW_INSTANCE_NAME": InstanceName,
		"SERVICENOW_USERNAME":      user.Name,
		"SERVICENOW_PASSWORD":      user.Password,
		"KAFKA_BROKERS":            s.Broker.Addr(),
		"SCHEMA_REGISTRY_URL":      s.Registry.URL(),
		"SCHEMA_REGISTRY_USERNAME": opts.Registry.Username,
		"SCHEMA_REGISTRY_PASSWORD": opts.Registry.Password,
		"NOWSTREAM_STATE_DIR":      s.stateDir,
		"NOWSTREAM_TABLES":         strings.Join(opts.Tables, ","),
	}
	if opts.Registry.Username == "" {
		env["SCHEMA_REGISTRY_TOKEN"] = opts.Registry.Token
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// Environ returns Env as NAME=value lines, for a child process.
func (s *Sandbox) Environ() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		lines = append(lines, name+"="+s.Env[name])
	}
	return lines
}

// Close stops all three servers, and deletes the state_dir.
func (s *Sandbox) Close() {
	if s.Registry != nil {
		s.Registry.Close()
	}
	if s.Broker != nil {
		s.Broker.Close()
	}
	if s.server != nil {
		s.server.close()
	}
	s.Instance.Close()
	_ = os.RemoveAll(s.stateDir) // what is left is in the system's temporary folder
}
