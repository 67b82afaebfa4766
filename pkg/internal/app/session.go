// Package app holds the stages of each command: what is read, judged, planned and run, and in which order.
package app

import (
	"context"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const plugin = "kubectl meshupgrade"

// Session is a cluster, and the operator who is looking at it.
type Session struct {
	Cluster *kube.Client
	// IstioNamespace is found when empty.
	IstioNamespace string
	Report         progress.Func
	// ShowPlan is called before the first write of every plan.
	ShowPlan func(*api.RunReport) error
	// Confirm asks whether to go ahead with the plan that was just shown.
	Confirm func(ctx context.Context, question string) (bool, error)
	// AgreeToDownload is nil where there is nobody to ask.
	AgreeToDownload func(ctx context.Context, question string) (bool, error)
}

func (s *Session) info(format string, args ...any) {
	s.Report(progress.Event{Kind: progress.Info, Message: fmt.Sprintf(format, args...)})
}

// read returns the mesh with the given kinds, and fails if the cluster has no Istio.
func (s *Session) read(ctx context.Context, resources []*snapshot.Resource) (*mesh.Mesh, error) {
	seen, err := s.Cluster.Read(ctx, resources)
	if err != nil {
		return nil, err
	}
	if reason := seen.Unseen(snapshot.Deployments.Resource); reason != "" {
		return nil, fmt.Errorf("cannot look for Istio: %s; use an identity that may list deployments in all namespaces", reason)
	}
	m, err := mesh.Build(seen, s.IstioNamespace)
	if err != nil {
		return nil, err
	}
	return m, m.RequireIstio()
}

func (s *Session) readMesh(ctx context.Context) (*mesh.Mesh, error) {
	return s.read(ctx, snapshot.MeshResources())
}
