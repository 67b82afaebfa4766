package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// RemoteClusters names the clusters that a namespace's remote Secrets stand for, by the marks that istioctl
// create-remote-secret gives them. Their keys would say it too, but come only with the credentials.
func (c *Client) RemoteClusters(ctx context.Context, namespace string) (names []string, err error) {
	body, err := bodyOf(c.raw.Get().AbsPath("/api/v1/namespaces", namespace, "secrets").
		SetHeader("Accept", metadataOnly).Param("labelSelector", snapshot.RemoteSecrets.Selector).Do(ctx))
	var list metav1.PartialObjectMetadataList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	for _, secret := range list.Items {
		names = append(names, cmp.Or(
			secret.Annotations["networking.istio.io/cluster"], strings.TrimPrefix(secret.Name, "istio-remote-secret-")))
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
