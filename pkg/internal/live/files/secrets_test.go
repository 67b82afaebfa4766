package files

import (
	"bytes"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func TestEachSecretGoesToItsOwnKindWithoutItsValues(t *testing.T) {
	text := bytes.NewBufferString(`---
{apiVersion: v1, kind: Secret, metadata: {name: cacerts}, stringData: {ca-key.pem: LEAK}}
---
{apiVersion: v1, kind: Secret, metadata: {name: west, labels: {istio/multiCluster: "true"}}, stringData: {west: LEAK}}
---
{apiVersion: v1, kind: Secret, metadata: {name: other}, stringData: {a: LEAK}}`)
	// The second round reads what a saved snapshot holds.
	for range 2 {
		s, err := Read([]string{"-"}, text)
		if err != nil {
			t.Fatal(err)
		}
		ca, remote := snapshot.CACerts.In(s), snapshot.RemoteSecrets.In(s)
		if len(ca) != 1 || ca[0].Name != "cacerts" || len(remote) != 1 || remote[0].Name != "west" {
			t.Fatalf("got %v and %v", ca, remote)
		}
		text.Reset()
		if err := Write(text, s); err != nil || strings.Contains(text.String(), "LEAK") {
			t.Fatalf("got %s, %v", text, err)
		}
	}
}
