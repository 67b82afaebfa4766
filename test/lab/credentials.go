package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

// credentials are made afresh for each lab. One key serves TLS and signs service-account tokens.
type credentials struct {
	serving         tls.Certificate
	certPEM, keyPEM []byte
	// adminToken is for the lab's users and systemToken for its own programs, so the audit log can tell them apart.
	adminToken, systemToken string
}

func newCredentials() (credentials, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return credentials{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "meshupgrade-lab"},
		IPAddresses:           []net.IP{net.ParseIP(process.Loopback)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return credentials{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return credentials{}, err
	}
	return credentials{
		serving:     tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		certPEM:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		keyPEM:      keyPEM,
		adminToken:  rand.Text(),
		systemToken: rand.Text(),
	}, nil
}

func (c credentials) tokenFile() []byte {
	return []byte(c.adminToken + ",admin,admin,system:masters\n" + c.systemToken + ",lab,lab,system:masters\n")
}

func (c credentials) kubeconfig(server, token string) api.Config {
	const name = "meshupgrade-lab"
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: server, CertificateAuthorityData: c.certPEM}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}
