package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"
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
	writes, err := l.audited("")
	return texts(writes), err
}

// Writes is Lab.Writes for both clusters, in the order of arrival, as "west patch /api/v1/namespaces/shop".
func (p *Pair) Writes() ([]string, error) {
	east, eastErr := p.East.audited(p.East.Name + " ")
	west, westErr := p.West.audited(p.West.Name + " ")
	writes := slices.Concat(east, west)
	slices.SortStableFunc(writes, func(a, b write) int { return a.arrived.Compare(b.arrived) })
	return texts(writes), errors.Join(eastErr, westErr)
}

type write struct {
	text    string
	arrived time.Time
}

func texts(writes []write) (all []string) {
	for _, w := range writes {
		all = append(all, w.text)
	}
	return all
}

func (l *Lab) audited(prefix string) ([]write, error) {
	log, err := os.ReadFile(l.auditLog())
	if err != nil {
		return nil, err
	}
	var writes []write
	for line := range bytes.Lines(log) {
		var event struct {
			Verb, RequestURI         string
			RequestReceivedTimestamp time.Time
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		target, err := url.ParseRequestURI(event.RequestURI)
		if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if !target.Query().Has("dryRun") {
			writes = append(writes, write{prefix + event.Verb + " " + target.Path, event.RequestReceivedTimestamp})
		}
	}
	return writes, nil
}
