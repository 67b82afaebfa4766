package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
)

// auditPolicy records the administrator's writes as they arrive, so before their caller can
// have exited. Reviews, tokens and port-forwards are POSTs that store nothing.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete, Panic]
rules:
- level: None
  resources:
  - group: authentication.k8s.io
  - group: authorization.k8s.io
  - {group: "", resources: [pods/portforward, serviceaccounts/token]}
- level: Metadata
  users: [admin]
  verbs: [create, update, patch, delete, deletecollection]
`

func (l *Lab) auditLog() string { return l.path("control-plane", "audit.log") }

// Writes lists, oldest first, every write attempted with the lab's kubeconfig or clients, as
// "patch /api/v1/namespaces/shop". Those of controllers, nodes and istiod are left out, as are
// server-side dry runs other than deletions.
func (l *Lab) Writes() ([]string, error) {
	log, err := os.ReadFile(l.auditLog())
	if err != nil {
		return nil, err
	}
	var writes []string
	for line := range bytes.Lines(log) {
		var event struct{ Verb, RequestURI string }
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		target, err := url.ParseRequestURI(event.RequestURI)
		if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if !target.Query().Has("dryRun") {
			writes = append(writes, event.Verb+" "+target.Path)
		}
	}
	return writes, nil
}
