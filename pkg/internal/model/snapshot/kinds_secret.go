package snapshot

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SecretKeys is a Secret of which decoding keeps only the name, the mark of a remote cluster and the names of the keys.
type SecretKeys struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Data has an empty value for each key.
	Data map[string]string `json:"data,omitempty"`
}

// UnmarshalJSON drops annotations too, since deploy tools keep copies of the whole object there.
func (s *SecretKeys) UnmarshalJSON(text []byte) error {
	var secret struct {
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
		metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		metav1.ObjectMeta{Namespace: secret.Metadata.Namespace, Name: secret.Metadata.Name}, map[string]string{},
	}
	if value, set := secret.Metadata.Labels[remoteLabel]; set {
		s.Labels = map[string]string{remoteLabel: value}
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

const remoteLabel = "istio/multiCluster"

// RemoteSecrets are those through which istiod reads other clusters. Only their names are asked for.
var RemoteSecrets = define[SecretKeys](Resource{
	Version: "v1", Kind: "Secret", Plural: "secrets", Selector: remoteLabel + "=true", OnDemand: true,
})
