//go:build linux

package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/test/e2e"
)

// SecureBrokers returns the addresses of the listeners with TLS and SCRAM.
func (c *Cluster) SecureBrokers() string { return c.join(func(n *Node) string { return n.secureAddr }) }

// CAFile returns the path of the certificate that clients of SecureBrokers must trust.
func (c *Cluster) CAFile() string { return filepath.Join(c.dir, "ca.pem") }

func (c *Cluster) keyStore() string { return filepath.Join(c.dir, "keystore.pem") }

func (n *Node) secureProperties() []string {
	return []string{
		"listeners=PLAINTEXT://" + n.Addr + ",CONTROLLER://" + n.controllerAddr + ",SECURE://" + n.secureAddr,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
		"ssl.keystore.type=PEM",
		"ssl.keystore.location=" + n.cluster.keyStore(),
		"sasl.enabled.mechanisms=SCRAM-SHA-512",
		"listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS",
	}
}

func (c *Cluster) writeCertificate(t testing.TB) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kafka"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	must(t, os.WriteFile(c.CAFile(), public, 0o600))
	must(t, os.WriteFile(c.keyStore(), slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public), 0o600))
}

// AddUser makes a SCRAM-SHA-512 user without rights, or changes its password.
// It returns the NAME=value settings with which nowstream logs in as that user.
func (c *Cluster) AddUser(t testing.TB, name, password string) []string {
	t.Helper()
	altered, err := c.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: name, Password: password, Mechanism: kadm.ScramSha512, Iterations: 4096}})
	must(t, errors.Join(err, altered.Error()))
	c.AwaitMetadata(t)
	return []string{
		"KAFKA_BROKERS=" + c.SecureBrokers(), "KAFKA_TLS_CA_FILE=" + c.CAFile(),
		"KAFKA_SASL_MECHANISM=SCRAM-SHA-512", "KAFKA_SASL_USERNAME=" + name, "KAFKA_SASL_PASSWORD=" + password,
	}
}

// AwaitMetadata waits until every broker has applied the changes to users and ACLs made so far.
// Brokers apply changes in order, so it adds an ACL for nobody and waits for that.
func (c *Cluster) AwaitMetadata(t testing.TB) {
	t.Helper()
	marker := rand.Text()
	_, err := c.Admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:nobody").Groups(marker).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	must(t, err)
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourceName = kmsg.ACLResourceTypeGroup, &marker
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	for _, n := range c.Nodes {
		client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr))
		must(t, err)
		defer client.Close()
		e2e.Until(t, "every broker has the latest ACLs", func() bool {
			response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
			return err == nil && len(response.Resources) > 0
		})
	}
}
