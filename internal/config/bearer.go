package config

// Bearer is the part of a block's settings that says where its bearer token comes from.
type Bearer struct {
	Path  string // of the block, such as "kafka.sasl."
	Token Secret

	TokenURL, ClientID string
	ClientSecret       Secret
	Scope, Audience    string
}

// Bearer returns the settings of OAUTHBEARER.
func (s SASL) Bearer() Bearer {
	return Bearer{"kafka.sasl.", s.Token, s.TokenURL, s.ClientID, s.ClientSecret, s.Scope, s.Audience}
}

// Bearer returns the settings of the registry's login by token.
func (s SchemaRegistry) Bearer() Bearer {
	return Bearer{"schema_registry.", s.Token, s.TokenURL, s.ClientID, s.ClientSecret, s.Scope, s.Audience}
}

// IsSet reports whether a token, or any part of a client that can obtain one, is given.
func (b Bearer) IsSet() bool {
	return b.Token.IsSet() || b.TokenURL != "" || b.ClientID != "" || b.ClientSecret.IsSet()
}

// require takes the prefix of the block's variables.
func (b Bearer) require(r report, prefix, why string) {
	if b.Token.IsSet() {
		return
	}
	need := r.needs(b.Path, prefix)
	need(b.TokenURL != "", "token_url", why)
	need(b.ClientID != "", "client_id", why)
	need(b.ClientSecret.IsSet(), "client_secret", why)
}
