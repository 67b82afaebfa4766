package app

import (
	"context"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// NamespaceNames lists the cluster's namespaces, for completion.
func (s *Session) NamespaceNames(ctx context.Context) (names []string, err error) {
	seen, err := s.Cluster.Read(ctx, []*snapshot.Resource{snapshot.Namespaces.Resource})
	if err != nil {
		return nil, err
	}
	for _, namespace := range snapshot.Namespaces.In(seen) {
		names = append(names, namespace.Name)
	}
	return names, nil
}

// RevisionNames lists the installed revisions and their tags, for completion. It reads no pods.
func (s *Session) RevisionNames(ctx context.Context) (revisions, tags []string, err error) {
	m, err := s.driver(live.Options{}).Read(ctx, []*snapshot.Resource{
		snapshot.Deployments.Resource, snapshot.MutatingWebhooks.Resource,
	})
	if err != nil {
		return nil, nil, err
	}
	for _, revision := range m.Revisions {
		revisions = append(revisions, revision.Name)
	}
	for _, tag := range m.Tags {
		tags = append(tags, tag.Name)
	}
	return revisions, tags, nil
}
