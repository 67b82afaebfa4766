package snapshot

// Certificate is cert-manager's request for a certificate. It holds no key.
type Certificate = Config[CertificateSpec]

// CertificateSpec lists the names that a certificate is for.
type CertificateSpec struct {
	DNSNames []string `json:"dnsNames,omitempty"`
}

// IstiodCertificates holds only the one that istio-csr keeps for istiod.
var IstiodCertificates = define[Certificate](Resource{
	Group: "cert-manager.io", Kind: "Certificate", Plural: "certificates", Name: "istiod", OnDemand: true,
})
