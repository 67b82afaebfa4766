package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	listsAtOnce = 16
	listTries   = 3
)

// listing is what was seen of one kind, and why the rest was not.
type listing struct {
	objects   []metav1.Object
	unseen    string
	compactor snapshot.Compactor
}

// Read lists the given kinds in all namespaces. A kind that cannot be read is marked as unseen.
func (c *Client) Read(ctx context.Context, resources []*snapshot.Resource) (*snapshot.Snapshot, error) {
	var server version.Info
	if err := c.getJSON(ctx, "/version", &server); err != nil && !apierrors.IsForbidden(err) {
		err = fmt.Errorf("%s does not answer as a Kubernetes API server: %w; check the kubeconfig", c.Name, err)
		return nil, c.explain(ctx, err)
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	served := sync.OnceValues(func() ([]metav1.APIGroup, error) {
		var list metav1.APIGroupList
		err := c.getJSON(groupCtx, "/apis", &list)
		return list.Groups, err
	})
	listings := make([]listing, len(resources))
	for i, r := range resources {
		group.Go(func() error {
			var err error
			switch {
			case r == snapshot.CRDs.Resource:
				listings[i], err = c.listCRDs(groupCtx, served)
			case r.Version == "":
				listings[i], err = c.listCustom(groupCtx, r, served)
			default:
				listings[i], err = c.listAll(groupCtx, r, r.Version)
			}
			switch {
			case apierrors.IsForbidden(err):
				listings[i].unseen = fmt.Sprintf("you may not list %s in all namespaces", r)
			case apierrors.IsNotFound(err),
				r.Version == "" && (apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)):
				// One broken conversion webhook must not hide the rest of the cluster.
				listings[i].unseen = fmt.Sprintf("the cluster cannot list %s: %v", r, err)
			case err != nil:
				return fmt.Errorf("listing %s: %w", r, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, c.explain(ctx, err)
	}

	s := snapshot.New()
	s.Cluster, s.KubeVersion = c.Name, server.GitVersion
	for _, r := range snapshot.Resources() {
		if r.OnDemand && !slices.Contains(resources, r) {
			s.MarkUnseen(r, "not read")
		}
	}
	for i, r := range resources {
		s.Set(r, listings[i].objects)
		if reason := listings[i].unseen; reason != "" {
			s.MarkUnseen(r, reason)
		}
	}
	return s, nil
}

// listCustom tries the versions of a group, best first, as not every kind is in each of them.
func (c *Client) listCustom(
	ctx context.Context, r *snapshot.Resource, served func() ([]metav1.APIGroup, error),
) (listing, error) {
	groups, err := served()
	i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == r.Group })
	if err != nil || i < 0 {
		return listing{}, err
	}
	for _, v := range groups[i].Versions {
		if found, err := c.listAll(ctx, r, v.Version); !apierrors.IsNotFound(err) {
			return found, err
		}
	}
	return listing{}, nil
}

// listAll starts over when the server has forgotten the list's position, or a page is cut off.
func (c *Client) listAll(ctx context.Context, r *snapshot.Resource, version string) (found listing, err error) {
	for range listTries {
		found, err = c.listPages(ctx, r, version)
		cutOff := errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsConnectionReset(err)
		if !apierrors.IsResourceExpired(err) && !cutOff {
			break
		}
	}
	return found, err
}

func (c *Client) getJSON(ctx context.Context, location string, into any) error {
	body, err := bodyOf(c.raw.Get().AbsPath(location).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// bodyOf is Result.Raw with the server's own reason for a failure, which only Error decodes.
func bodyOf(result rest.Result) ([]byte, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}
