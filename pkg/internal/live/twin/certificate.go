package twin

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
)

// NewCertificate makes the key pair that stands in for every TLS Secret.
func NewCertificate() (standin.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return standin.Certificate{}, err
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: standin.Mark}, key)
	if err != nil {
		return standin.Certificate{}, err
	}
	certText, certErr := certutil.EncodeCertificates(cert)
	keyText, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return standin.Certificate{Cert: certText, Key: keyText}, cmp.Or(certErr, keyErr)
}
