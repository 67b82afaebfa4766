package snapshot

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestASecretKeepsOnlyItsKeyNames(t *testing.T) {
	text := []byte(`{"metadata": {"name": "cacerts", "annotations": {"copy": "PRIVATE"}},
		"data": {"ca-key.pem": "PRIVATE"}, "stringData": {"tls.key": "PRIVATE"}}`)
	// The second round reads what a saved snapshot holds.
	for range 2 {
		secret := CACerts.New()
		err := json.Unmarshal(text, secret)
		if err == nil {
			text, err = json.Marshal(secret)
		}
		if err != nil || secret.GetName() != "cacerts" || strings.Contains(string(text), "PRIVATE") ||
			!strings.Contains(string(text), `{"ca-key.pem":"","tls.key":""}`) {
			t.Fatalf("got %s, %v", text, err)
		}
	}
}
