package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// requireNamespace is RequireNamespace for several clusters, of which one must have it.
func requireNamespace(name string, given []fleet.Cluster) error {
	if name == "" || slices.ContainsFunc(given, func(c fleet.Cluster) bool {
		return c.Unread != nil || !c.World.Mesh.Terminating(name) ||
			snapshot.Namespaces.Get(c.World.Mesh.Snapshot, "", name) != nil
	}) {
		return nil
	}
	return fmt.Errorf("-n: none of these clusters has a namespace %q; check the name", name)
}

// Status says where each cluster stands. A namespace, if one is named, narrows the reports.
func (f Fleet) Status(ctx context.Context, folder Checkout, namespace string) (*api.ClustersReport, error) {
	given := f.survey(ctx, observe.Needs{Callers: true}, Command{})
	if err := requireNamespace(namespace, given); err != nil {
		return nil, err
	}
	return f.read(ctx, "status", given, func(i int, result *api.ClusterResult) (err error) {
		if result.Status, err = f[i].Status(ctx, folder); err == nil {
			result.ExitCode = StatusExitCode(result.Status)
			NarrowStatus(result.Status, namespace)
		}
		return err
	})
}

// PrecheckOptions say how the findings are judged and shown.
type PrecheckOptions struct {
	FailOn    api.Severity
	Namespace string
	// Advises lets advice stand in where there is no version to judge.
	Advises bool
}

// Precheck says what an upgrade would break in each cluster.
func (f Fleet) Precheck(ctx context.Context, command Command, options PrecheckOptions) (*api.ClustersReport, error) {
	given := f.survey(ctx, observe.Needs{Config: true}, command)
	if err := requireNamespace(options.Namespace, given); err != nil {
		return nil, err
	}
	return f.read(ctx, "precheck", given, func(i int, result *api.ClusterResult) (err error) {
		target, unconcerned := fleet.TargetOf(given, i)
		if unconcerned != "" {
			return &notHereError{errors.New(unconcerned)}
		}
		result.Precheck, err = f[i].Precheck(ctx, target, command.IO)
		if open, is := errors.AsType[*NoTarget](err); is && options.Advises {
			result.Advice = open.Report
			return nil
		} else if err == nil {
			result.ExitCode = precheck.ExitCode(result.Precheck, options.FailOn)
			NarrowPrecheck(result.Precheck, options.Namespace)
		}
		return err
	})
}

// ProxyDiff previews the workloads of each cluster: those of a remote, through its primary.
func (f Fleet) ProxyDiff(ctx context.Context, target PreviewTarget, options DiffOptions) (*api.ClustersReport, error) {
	given := f.survey(ctx, observe.Needs{Config: true}, Command{})
	return f.read(ctx, "proxy-diff", given, func(i int, result *api.ClusterResult) error {
		diff, err := f[i].ProxyDiff(ctx, target, options)
		result.ProxyDiff, result.ExitCode = diff.Report, diff.ExitCode
		return err
	})
}

// Twin compares each cluster on twins of its own. They run one pair at a time, as each pair fills a machine.
func (f Fleet) Twin(
	ctx context.Context, command Command, request TwinRequest, options DiffOptions,
) (*api.ClustersReport, error) {
	given := f.survey(ctx, observe.Needs{}, command)
	var turn sync.Mutex
	return f.read(ctx, "proxy-diff", given, func(i int, result *api.ClusterResult) error {
		turn.Lock()
		defer turn.Unlock()
		target, unconcerned := fleet.TargetOf(given, i)
		if unconcerned != "" {
			return &notHereError{errors.New(unconcerned)}
		} else if given[i].World.Place.Remote {
			result.State, result.ExitCode = api.ClusterUnknown, api.ExitNeedsPerson
			result.Reason = "a twin serves one cluster, so a remote is only previewed after canary, through its primary"
			return nil
		}
		own := request
		own.Target, own.Namespace = target, f[i].Cluster.Namespace
		diff, err := f[i].Twin(ctx, own, options)
		result.ProxyDiff, result.ExitCode = diff.Report, diff.ExitCode
		return err
	})
}

// UnderWay reports whether an upgrade is under way in every cluster.
func (f Fleet) UnderWay(ctx context.Context) bool {
	return !slices.ContainsFunc(f, func(s *Session) bool { return !s.UnderWay(ctx) })
}
