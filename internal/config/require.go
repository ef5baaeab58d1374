package config

import (
	"maps"
	"reflect"
	"slices"
)

// Need is a part of the configuration that a command cannot do without.
type Need int

// The parts that Require knows.
const (
	NeedInstance Need = iota // an address and a whole login
	NeedKafka                // brokers, and whole logins to them and to the registry, where there are any
	NeedStreams              // at least one stream
)

// Require reports all that the needed parts lack, and each of their files that cannot be read.
func (c *Config) Require(needs ...Need) error {
	r := newReport()
	for _, need := range needs {
		switch need {
		case NeedInstance:
			c.ServiceNow.require(r)
		case NeedKafka:
			c.Kafka.require(r)
			c.SchemaRegistry.require(r)
		case NeedStreams:
			if len(c.Streams) == 0 {
				r.failf("streams", "no stream is configured").Remedyf("set %s to a list such as incident,sys_user, or give --config a file that has streams", tablesVariable)
			}
			for _, s := range c.Streams {
				r.requireFiles(reflect.ValueOf(s.Transforms), "")
			}
		}
	}
	return r.err()
}

// needs returns a function that reports a setting of the block at path as missing, unless it is given.
func (r report) needs(path, prefix string) func(given bool, key, why string) {
	return func(given bool, key, why string) {
		if !given && prefix == "" { // the block has no variables
			r.failf(path+key, "%s%s is not set%s", path, key, why).Remedyf("set it in the file")
		} else if !given {
			r.failf(path+key, "%s%s is not set%s", path, key, why).Remedyf("set %s%s, or %s%s in the file", prefix, variablePart(key), path, key)
		}
	}
}

func (s ServiceNow) require(r report) {
	r.needs("servicenow.", "SERVICENOW_")(s.URL != "", "url", "")
	if s.Login != (Login{}) || s.TLS.CertFile == "" && len(s.ExtraHeaders) == 0 { // a certificate or a gateway may be the login
		s.Login.require(r, "servicenow.", "SERVICENOW_")
	}
	r.requireFiles(reflect.ValueOf(s), "servicenow.")
}

func (l Login) require(r report, path, prefix string) {
	need := r.needs(path, prefix)
	jwt, client := l.JWT != JWT{}, l.ClientID != "" || l.ClientSecret.IsSet() || l.TokenURL != ""
	var ways []string
	for way, given := range map[string]bool{
		"password": l.Password.IsSet(), "api_key": l.APIKey.IsSet(), "bearer_token": l.BearerToken.IsSet(), "jwt": jwt,
		"refresh_token": l.RefreshToken.IsSet(),
	} {
		if given {
			ways = append(ways, way)
		}
	}
	if client && (l.APIKey.IsSet() || l.BearerToken.IsSet()) {
		ways = append(ways, "client_id")
	}
	slices.Sort(ways)
	switch {
	case len(ways) > 1:
		r.failf(path+ways[0], "%s%s and %s%s are different ways to log in", path, ways[0], path, ways[1]).Remedyf("keep only one of %s", either(ways))
	case l.APIKey.IsSet(), l.BearerToken.IsSet():
	case jwt:
		const why = ", and the JWT bearer grant needs it"
		need(l.JWT.KeyFile != "", "jwt.key_file", why)
		need(l.JWT.Subject != "" || l.Username != "", "jwt.subject", why)
		need(l.ClientID != "", "client_id", why)
	case l.RefreshToken.IsSet():
		need(l.ClientID != "", "client_id", ", and a refresh token needs it")
	case client:
		need(l.ClientID != "", "client_id", ", and OAuth needs it")
		need(l.ClientSecret.IsSet() || l.Password.IsSet(), "client_secret", ", and OAuth needs it")
		need(l.Username != "" || !l.Password.IsSet(), "username", ", though a password is")
		need(l.Password.IsSet() || l.Username == "", "password", ", though a username is")
	default:
		need(l.Username != "", "username", "")
		need(l.Password.IsSet(), "password", "")
	}
	r.requireFiles(reflect.ValueOf(l), path)
}

func (k Kafka) require(r report) {
	need, s := r.needs("kafka.", "KAFKA_"), k.SASL
	need(len(k.Brokers) > 0, "brokers", "")
	why := ", and " + s.Mechanism + " needs it"
	switch s.Mechanism {
	case "":
		need(s.Username == "" && !s.Password.IsSet() && !s.Token.IsSet() && s.TokenURL == "", "sasl.mechanism", ", though credentials are")
	case "AWS_MSK_IAM":
	case "OAUTHBEARER":
		s.Bearer().require(r, "KAFKA_SASL_", why+" or a token")
	default:
		need(s.Username != "", "sasl.username", why)
		need(s.Password.IsSet(), "sasl.password", why)
	}
	k.requireEncryption(r)
	r.requireFiles(reflect.ValueOf(k), "kafka.")
}

func (s SchemaRegistry) require(r report) {
	need := r.needs("schema_registry.", "SCHEMA_REGISTRY_")
	need(s.Username != "" || !s.Password.IsSet(), "username", ", though a password is")
	need(s.Password.IsSet() || s.Username == "", "password", ", though a username is")
	if bearer := s.Bearer(); bearer.IsSet() {
		bearer.require(r, "SCHEMA_REGISTRY_", ", and OAuth needs it")
	}
	r.requireFiles(reflect.ValueOf(s), "schema_registry.")
}

// requireFiles reads a block's secrets and certificates, so that a wrong path is told at start-up.
func (r report) requireFiles(block reflect.Value, path string) {
	read := func(key string, secret Secret) {
		if _, err := secret.Reveal(); err != nil {
			r.failf(key, "%s%s: %w", key, fileSuffix, err).Remedyf("name a file that holds the secret and that this process can read")
		}
	}
	for _, d := range declarations(block.Type()) {
		key := path + d.key
		switch value := d.in(block).Interface().(type) {
		case Secret:
			read(key, value)
		case map[string]Secret:
			for _, name := range slices.Sorted(maps.Keys(value)) {
				read(key+"."+name, value[name])
			}
		case TLS:
			_, err := value.Build()
			r.reject(key, err)
		case SASL:
			r.requireFiles(d.in(block), key+".")
		}
	}
}
