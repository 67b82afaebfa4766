package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Right is a permission. Without a namespace, it is wanted in all of them.
type Right struct {
	Verb, Group string
	// Resource may name a subresource, as in pods/eviction.
	Resource, Namespace, Name string
}

func (r Right) String() string {
	text := r.Verb + " " + strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	if r.Name != "" {
		text += " " + r.Name
	}
	if r.Namespace != "" {
		text += " in " + r.Namespace
	}
	return text
}

// Lacks returns those of the rights that the caller does not have.
func (c *Client) Lacks(ctx context.Context, rights []Right) ([]Right, error) {
	missing := make([]Right, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	for i, right := range rights {
		group.Go(func() error {
			resource, subresource, _ := strings.Cut(right.Resource, "/")
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Verb: right.Verb, Group: right.Group, Resource: resource, Subresource: subresource,
				Namespace: right.Namespace, Name: right.Name,
			}
			review, err := c.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review,
				metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("asking whether you may %s: %w", right, err)
			}
			if !review.Status.Allowed {
				missing[i] = right
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(missing, func(r Right) bool { return r == Right{} }), err
}
