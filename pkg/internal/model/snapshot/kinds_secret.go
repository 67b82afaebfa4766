package snapshot

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SecretKeys is a Secret of which decoding keeps only the name, the labels and the names of the keys.
type SecretKeys struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Data has an empty value for each key.
	Data map[string]string `json:"data,omitempty"`
}

// UnmarshalJSON drops annotations too, since deploy tools keep copies of the whole object there.
func (s *SecretKeys) UnmarshalJSON(text []byte) error {
	var secret struct {
		metav1.TypeMeta
		Metadata struct {
			Namespace, Name string
			Labels          map[string]string
		}
		Data, StringData map[string]json.RawMessage
	}
	if err := json.Unmarshal(text, &secret); err != nil {
		return err
	}
	*s = SecretKeys{
		secret.TypeMeta,
		metav1.ObjectMeta{
			Namespace: secret.Metadata.Namespace, Name: secret.Metadata.Name, Labels: secret.Metadata.Labels,
		},
		map[string]string{},
	}
	for _, values := range []map[string]json.RawMessage{secret.Data, secret.StringData} {
		for key := range values {
			s.Data[key] = ""
		}
	}
	return nil
}

// CACerts holds the Secrets through which a mesh brings its own certificate authority.
var CACerts = define[SecretKeys](Resource{
	Version: "v1", Kind: "Secret", Plural: "secrets", Name: "cacerts", OnDemand: true,
})

// RemoteSecrets holds the Secrets through which istiod reaches other clusters.
var RemoteSecrets = define[SecretKeys](Resource{
	Version: "v1", Kind: "Secret", Plural: "secrets", Selector: "istio/multiCluster=true", OnDemand: true,
})
