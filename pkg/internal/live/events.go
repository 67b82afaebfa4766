package live

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// eventWithin keeps a slow API server from holding up a run for what is only a courtesy.
const eventWithin = 2 * time.Second

// announce writes Events about the journal, unless one has been forbidden.
func (d *Driver) announce(ctx context.Context, news []record.Notice) {
	for _, notice := range news {
		if d.eventsForbidden || ctx.Err() != nil {
			return
		}
		now := metav1.Now()
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", journal.Name, now.UnixNano())},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: "v1", Kind: snapshot.ConfigMaps.Kind, Namespace: d.IstioNamespace, Name: journal.Name,
			},
			Type:    corev1.EventTypeNormal,
			Reason:  notice.Reason,
			Message: notice.Message,
			Source: corev1.EventSource{
				Component: "kubectl-meshupgrade",
			},
			FirstTimestamp: now,
			LastTimestamp:  now,
			Count:          1,
		}
		if notice.Warning {
			event.Type = corev1.EventTypeWarning
		}
		bounded, cancel := context.WithTimeout(ctx, eventWithin)
		_, err := d.Cluster.Kube.CoreV1().Events(d.IstioNamespace).Create(bounded, event, metav1.CreateOptions{})
		cancel()
		d.eventsForbidden = apierrors.IsForbidden(err)
	}
}
