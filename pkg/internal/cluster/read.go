package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/snapshot"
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
		return nil, c.explain(ctx, fmt.Errorf("%s does not answer as a Kubernetes API server: %w; check the kubeconfig", c.Name, err))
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
			case apierrors.IsNotFound(err), r.Version == "" && (apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)):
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
func (c *Client) listCustom(ctx context.Context, r *snapshot.Resource, served func() ([]metav1.APIGroup, error)) (listing, error) {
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
		if !apierrors.IsResourceExpired(err) && !errors.Is(err, io.ErrUnexpectedEOF) && !utilnet.IsConnectionReset(err) {
			break
		}
	}
	return found, err
}

func (c *Client) listPages(ctx context.Context, r *snapshot.Resource, version string) (listing, error) {
	location := path.Join("/apis", r.Group, version, r.Plural)
	if r.Group == "" {
		location = path.Join("/api", version, r.Plural)
	}
	accept, decode := runtime.ContentTypeJSON, (*listing).addJSON
	// A kind with a type of our own, such as a Secret without its values, must be decoded into that type.
	if _, whole := r.New().(runtime.Object); whole && scheme.Scheme.Recognizes(schema.GroupVersionKind{Group: r.Group, Version: version, Kind: r.Kind}) {
		accept, decode = runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON, (*listing).addBuiltIn
	}
	if r == snapshot.CRDs.Resource {
		accept = metadataOnly
	}
	var found listing
	for position := ""; ; {
		request := c.raw.Get().AbsPath(location).SetHeader("Accept", accept).Param("limit", strconv.Itoa(pageSize))
		if r.Selector != "" {
			request.Param("labelSelector", r.Selector)
		}
		if r.Name != "" {
			request.Param("fieldSelector", "metadata.name="+r.Name)
		}
		if position != "" {
			request.Param("continue", position)
		}
		page, err := bodyOf(request.Do(ctx))
		if err != nil {
			return listing{}, err
		}
		if position, err = decode(&found, r, page); err != nil {
			found.unseen = fmt.Sprintf("cannot decode the list of %s: %v", r, err)
		}
		if position == "" {
			return found, nil
		}
	}
}

func (l *listing) addBuiltIn(r *snapshot.Resource, page []byte) (position string, err error) {
	list, _, err := scheme.Codecs.UniversalDeserializer().Decode(page, nil, nil)
	if err != nil {
		return "", err
	}
	header, err := meta.ListAccessor(list)
	if err != nil {
		return "", err
	}
	return header.GetContinue(), meta.EachListItem(list, func(item runtime.Object) error {
		object, ok := item.(metav1.Object)
		if !ok {
			return fmt.Errorf("an item is not a %s", r.Kind)
		}
		l.add(object)
		return nil
	})
}

// addJSON decodes item by item, so that one malformed object does not hide the others.
func (l *listing) addJSON(r *snapshot.Resource, page []byte) (position string, err error) {
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(page, &list); err != nil {
		return "", err
	}
	for _, item := range list.Items {
		object := r.New()
		if err := json.Unmarshal(item, object); err != nil {
			var named metav1.PartialObjectMetadata
			_ = json.Unmarshal(item, &named) // Only for the message.
			l.unseen = fmt.Sprintf("cannot decode %s: %v", r.Ref(&named), err)
			continue
		}
		l.add(object)
	}
	return list.Metadata.Continue, nil
}

func (l *listing) add(object metav1.Object) {
	l.compactor.Compact(object)
	l.objects = append(l.objects, object)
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
