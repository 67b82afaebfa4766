package kubesim

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// ProgressDeadline is the number of ticks without progress after which a Deployment's controller gives up.
const ProgressDeadline = 6

var controlled = []*snapshot.Resource{
	snapshot.Deployments.Resource, snapshot.StatefulSets.Resource, snapshot.DaemonSets.Resource,
	snapshot.Rollouts.Resource,
}

// rollout is what a controller remembers: the template that it makes pods from, and when it last got on.
type rollout struct {
	of         metav1.Object
	template   *corev1.PodTemplateSpec
	hash       string
	progressed int
}

func hashLabel(kind string) string {
	switch kind {
	case snapshot.Deployments.Kind:
		return appsv1.DefaultDeploymentUniqueLabelKey
	case snapshot.Rollouts.Kind:
		return "rollouts-pod-template-hash"
	}
	return appsv1.ControllerRevisionHashLabelKey
}

// Pods returns a workload's pods, oldest first.
func (c *Cluster) Pods(workload api.Object) (pods []*corev1.Pod) {
	for _, object := range c.objects.Objects(snapshot.Pods.Resource) {
		if pod := object.(*corev1.Pod); pod.Namespace == workload.Namespace && mesh.OwnerOf(pod) == workload {
			pods = append(pods, pod)
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return pods
}

// Workload returns a controller with its pods, but without a role or an injection. It is nil if that is gone.
func (c *Cluster) Workload(ref api.Object) *mesh.Workload {
	for _, r := range controlled {
		if r.Kind != ref.Kind {
			continue
		}
		if w := mesh.NewWorkload(c.objects.Find(r, ref.Namespace, ref.Name)); w != nil {
			w.Pods = c.Pods(ref)
			return w
		}
	}
	return nil
}

// Workloads returns all that Workload would.
func (c *Cluster) Workloads() (all []*mesh.Workload) {
	for _, r := range controlled {
		for _, object := range c.objects.Objects(r) {
			w := mesh.NewWorkload(object)
			w.Pods = c.Pods(w.Ref)
			all = append(all, w)
		}
	}
	return all
}

func staying(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// adoptPods counts the builder's pods as made from their controller's template. Those that are unready stay so.
func (c *Cluster) adoptPods() {
	c.deployGateways()
	for _, w := range c.Workloads() {
		unready := 0
		for _, pod := range w.Pods {
			if pod = shallow(pod); !mesh.Ready(pod) {
				unready++
			}
			pod.Labels = maps.Clone(pod.Labels)
			own(pod, w.Ref, c.rolloutOf(w).hash)
			c.giveAddress(pod)
			c.objects.Put(snapshot.Pods.Resource, pod)
		}
		c.SetTrouble(w.Ref, AnyRevision, Trouble{Unready: unready})
	}
}

func own(pod *corev1.Pod, owner api.Object, hash string) {
	label := hashLabel(owner.Kind)
	if label != appsv1.ControllerRevisionHashLabelKey {
		owner = api.Object{Kind: "ReplicaSet", Name: owner.Name + "-" + hash}
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, label, hash)
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner.Kind, Name: owner.Name, Controller: new(true)}}
}

func (c *Cluster) rolloutOf(w *mesh.Workload) *rollout {
	r := c.rollouts[w.Ref]
	if r == nil {
		r = &rollout{}
		c.rollouts[w.Ref] = r
	}
	if r.of != w.Object && (r.template == nil || !w.HoldsTemplate()) {
		encoded, _ := json.Marshal(w.Template) // It is made of JSON's own types.
		if hash := fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded)); hash != r.hash {
			r.hash, r.progressed = hash, c.clock
		}
		r.of, r.template = w.Object, w.Template
	}
	return r
}

// Settle lets time pass until no controller has anything left to do.
func (c *Cluster) Settle() {
	for !c.quiet {
		c.Tick()
	}
}

// Tick lets istiod and each controller take one step.
func (c *Cluster) Tick() {
	if c.clock++; c.quiet {
		return
	}
	c.quiet = true
	c.deployGateways()
	for _, w := range c.Workloads() {
		r := c.rolloutOf(w)
		c.runPods(w, r)
		c.roll(w, r)
		c.report(w, r)
	}
}

// runPods is the kubelet: pods end, and become ready or stop being so.
func (c *Cluster) runPods(w *mesh.Workload, r *rollout) {
	var pods []*corev1.Pod
	readyOf := map[string]int{}
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp != nil {
			c.Remove(snapshot.Pods.Resource, pod.Namespace, pod.Name)
			continue
		}
		revision, was := mesh.RevisionOf(pod), mesh.Ready(pod)
		trouble, group := c.Trouble(w.Ref, revision), pod.Labels[hashLabel(w.Ref.Kind)]+revision
		ready := trouble.Unready == 0 || readyOf[group] < w.Replicas-trouble.Unready
		// A proxy needs its istiod to start, but not to go on.
		if ready = ready && (was || revision == "" || c.Up(revision)); ready {
			readyOf[group]++
		}
		if ready && !was && c.clock-int(pod.CreationTimestamp.Unix()) < trouble.Slow {
			ready, c.quiet = false, false
		}
		if ready != was {
			pod = shallow(pod)
			if pod.Status.Conditions = nil; ready {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				r.progressed = c.clock
			}
			c.Put(snapshot.Pods.Resource, pod)
		}
		pods = append(pods, pod)
	}
	w.Pods = pods
}

// roll starts or stops one pod. A Deployment starts one before it stops one, and the others the other way round.
func (c *Cluster) roll(w *mesh.Workload, r *rollout) {
	var stale []*corev1.Pod
	unreadyFresh := 0
	for _, pod := range w.Pods {
		switch fresh := pod.Labels[hashLabel(w.Ref.Kind)] == r.hash; {
		case !fresh && mesh.Ready(pod):
			stale = append(stale, pod)
		case !fresh:
			stale = slices.Insert(stale, 0, pod)
		case !mesh.Ready(pod):
			unreadyFresh++
		}
	}
	if w.RestartObstacle() != nil {
		stale = nil
	}
	spare, surge := len(w.Pods)-w.Replicas, 0
	if !w.FreesPlace() && len(stale) > 0 {
		surge = 1
	}
	_, ordered := w.Object.(*appsv1.StatefulSet)
	switch {
	case spare < surge && len(w.Pods)-len(stale) < w.Replicas:
		c.startPod(w, r)
	case len(stale) == 0 && spare > 0:
		c.endPod(w.Pods[len(w.Pods)-1])
	case len(stale) == 0, ordered && w.ReadyPods() < len(w.Pods):
	case spare-unreadyFresh >= surge:
		c.endPod(stale[0])
		r.progressed = c.clock
	}
}

func (c *Cluster) startPod(w *mesh.Workload, r *rollout) {
	pod, refusal := c.admit(w.Ref, r.template)
	if refusal != nil {
		return
	}
	pod.Name, pod.Status.Phase = fmt.Sprintf("%s-%05d", w.Ref.Name, c.serial), corev1.PodRunning
	own(pod, w.Ref, r.hash)
	c.giveAddress(pod)
	c.Put(snapshot.Pods.Resource, pod)
	w.Pods, r.progressed = append(w.Pods, pod), c.clock
	if c.OnPod != nil {
		c.OnPod(w.Ref, mesh.RevisionOf(pod))
	}
}

func (c *Cluster) endPod(pod *corev1.Pod) {
	pod = shallow(pod)
	pod.DeletionTimestamp = &pod.CreationTimestamp
	c.Put(snapshot.Pods.Resource, pod)
}

// KillPod ends a workload's oldest pod, as the loss of a node would.
func (c *Cluster) KillPod(workload api.Object) {
	if pods := staying(c.Pods(workload)); len(pods) > 0 {
		c.endPod(pods[0])
	}
}

// report writes the controller's status.
func (c *Cluster) report(w *mesh.Workload, r *rollout) {
	all, ready, updated := int32(len(w.Pods)), int32(w.ReadyPods()), int32(0)
	for _, pod := range w.Pods {
		if pod.Labels[hashLabel(w.Ref.Kind)] == r.hash {
			updated++
		}
	}
	object := shallow(w.Object)
	switch o := object.(type) {
	case *appsv1.Deployment:
		o.Status = appsv1.DeploymentStatus{
			ObservedGeneration: o.Generation, Replicas: all, UpdatedReplicas: updated, ReadyReplicas: ready,
			AvailableReplicas: ready,
		}
		switch {
		case all == updated && int(ready) >= w.Replicas, o.Spec.Paused:
		case c.clock-r.progressed < ProgressDeadline:
			c.quiet = false
		default:
			o.Status.Conditions = []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"},
			}
		}
	case *appsv1.StatefulSet:
		o.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: o.Generation, Replicas: all, UpdatedReplicas: updated, ReadyReplicas: ready,
		}
	case *appsv1.DaemonSet:
		o.Status.ObservedGeneration, o.Status.UpdatedNumberScheduled, o.Status.NumberReady = o.Generation, updated,
			ready
	}
	if r.of == w.Object {
		r.of = object
	}
	c.objects.Put(snapshot.Lookup(w.Group, w.Ref.Kind), object)
}
