package kube

import (
	"context"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// metadataOnly spares the schemas, which run to many megabytes on some clusters.
const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// listCRDs returns the definitions of the groups that a snapshot knows, with the versions
// that discovery says are served.
func (c *Client) listCRDs(ctx context.Context, served func() ([]metav1.APIGroup, error)) (listing, error) {
	found, err := c.listAll(ctx, snapshot.CRDs.Resource, snapshot.CRDs.Version)
	if err != nil {
		return found, err
	}
	known := func(group string) bool {
		return slices.ContainsFunc(snapshot.Resources(), func(r *snapshot.Resource) bool {
			return r.Version == "" && r.Group == group
		})
	}
	crds := map[string]*snapshot.CRD{}
	found.objects = slices.DeleteFunc(found.objects, func(object metav1.Object) bool {
		if _, group, _ := strings.Cut(object.GetName(), "."); !known(group) {
			return true
		}
		crd := object.(*snapshot.CRD)
		crd.TypeMeta, crd.Spec, crds[crd.Name] = metav1.TypeMeta{}, snapshot.CRDSpec{}, crd
		return false
	})
	groups, err := served()
	for _, group := range groups {
		for _, version := range group.Versions {
			var list metav1.APIResourceList
			if known(group.Name) && err == nil {
				err = c.getJSON(ctx, path.Join("/apis", version.GroupVersion), &list)
			}
			for _, resource := range list.APIResources {
				if crd := crds[resource.Name+"."+group.Name]; crd != nil {
					offered := snapshot.CRDVersion{Name: version.Version, Served: true}
					crd.Spec.Versions = append(crd.Spec.Versions, offered)
				}
			}
		}
	}
	return found, err
}
