package live

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	linesKept     = 20
	logBytesKept  = 32 << 10
	inspectWithin = 10 * time.Second
)

// inspect is bounded in time, as a rollback is waiting for it.
func (d *Driver) inspect(ctx context.Context, action step.Inspect) *api.FailingPod {
	ctx, cancel := context.WithTimeout(ctx, inspectWithin)
	defer cancel()
	pod := d.failingPod(ctx, action)
	if pod == nil {
		return nil
	}
	found := &api.FailingPod{Object: snapshot.Pods.Ref(pod), Events: []string{}, Log: []string{}}
	core := d.Cluster.Kube.CoreV1()
	events, err := core.Events(pod.Namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		found.Unseen = append(found.Unseen, "its events: "+err.Error())
	} else {
		slices.SortStableFunc(events.Items, func(a, b corev1.Event) int {
			return a.LastTimestamp.Compare(b.LastTimestamp.Time)
		})
		for _, event := range events.Items[max(0, len(events.Items)-linesKept):] {
			found.Events = append(found.Events, redact.Text(event.Type+" "+event.Reason+": "+event.Message))
		}
	}
	log, err := core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: mesh.Proxy(&pod.Spec).Name, TailLines: new(int64(linesKept)), LimitBytes: new(int64(logBytesKept)),
	}).DoRaw(ctx)
	if err != nil {
		found.Unseen = append(found.Unseen, "its proxy's log: "+err.Error())
	} else {
		found.Log = append(found.Log, logLines(string(log))...)
	}
	return found
}

// query finds that of a path in an access log, whatever its parameters are called.
var query = regexp.MustCompile(`\?[^\s"']+`)

func logLines(log string) []string {
	clean := query.ReplaceAllString(redact.Text(strings.ToValidUTF8(log, "")), "?redacted")
	return strings.FieldsFunc(clean, func(r rune) bool { return r == '\n' || r == '\r' })
}

// failingPod prefers one that is not ready.
func (d *Driver) failingPod(ctx context.Context, action step.Inspect) (found *corev1.Pod) {
	fresh, err := d.Cluster.ReadWorkloads(ctx, action.Workloads)
	if err != nil {
		return nil
	}
	for _, ref := range action.Workloads {
		for _, pod := range cmp.Or(fresh.Workload(ref), &mesh.Workload{}).Pods {
			if mesh.RevisionOf(pod) != action.Revision || mesh.Proxy(&pod.Spec) == nil {
				continue
			} else if !mesh.Ready(pod) {
				return pod
			}
			found = cmp.Or(found, pod)
		}
		if found != nil {
			break
		}
	}
	return found
}
