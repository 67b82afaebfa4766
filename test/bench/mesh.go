//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const perNamespace = 5

// largeMesh is a lab with the old Istio, and Deployments that each have a Service.
type largeMesh struct {
	*lab.Lab
	plugin      string
	deployments int
}

// startMesh runs no simulated proxies: they would compete with the contestants for the processor.
func (b *bench) startMesh(ctx context.Context) (*largeMesh, error) {
	l, err := lab.Start(ctx, lab.Options{Progress: os.Stderr, MaxProxies: -1})
	if err != nil {
		return nil, err
	}
	if _, _, err := measure(l.Command(ctx, l.Programs.IstioctlOld, "install", "-y", "-f", shop.Overlay)); err != nil {
		l.Stop()
		return nil, err
	}
	return &largeMesh{Lab: l, plugin: b.plugin}, nil
}

func (m *largeMesh) newRevision() string { return strings.ReplaceAll(m.Programs.VersionNew, ".", "-") }

// startUpgrade returns the large mesh, with one pod for each Deployment and the new control plane installed.
func (b *bench) startUpgrade(ctx context.Context) (_ *largeMesh, err error) {
	if b.upgrading == nil {
		if b.upgrading, err = b.startMesh(ctx); err == nil {
			err = b.upgrading.growAndInstall(ctx, b.deployments)
		}
	}
	return b.upgrading, err
}

func (m *largeMesh) growAndInstall(ctx context.Context, deployments int) error {
	if err := m.grow(ctx, deployments, 1); err != nil {
		return err
	}
	_, err := m.timed(ctx, m.plugin, "canary", "--to", m.Programs.VersionNew, "-f", shop.Overlay,
		"--istioctl", m.Programs.IstioctlNew, "--yes")()
	return err
}

func workloadName(i int) (namespace, name string) {
	return fmt.Sprintf("team-%03d", i/perNamespace), fmt.Sprintf("app-%04d", i)
}

// grow adds Deployments until there are that many, and waits for their pods.
func (m *largeMesh) grow(ctx context.Context, deployments int, replicas int32) error {
	say("growing the mesh to %d Deployments", deployments)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for first := m.deployments; first < deployments; first += perNamespace {
		group.Go(func() error {
			return m.addNamespace(groupCtx, first, min(first+perNamespace, deployments), replicas)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	m.deployments = deployments
	const interval, timeout = 3 * time.Second, 20 * time.Minute
	return wait.PollUntilContextTimeout(ctx, interval, timeout, true, func(ctx context.Context) (bool, error) {
		list, err := m.Client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		for _, d := range list.Items {
			if d.Status.ReadyReplicas < *d.Spec.Replicas {
				return false, nil
			}
		}
		return true, nil
	})
}

func (m *largeMesh) addNamespace(ctx context.Context, first, end int, replicas int32) error {
	namespace, _ := workloadName(first)
	create := metav1.CreateOptions{}
	meshed := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"istio-injection": "enabled"}},
	}
	_, err := m.Client.CoreV1().Namespaces().Create(ctx, meshed, create)
	for i := first; i < end && err == nil; i++ {
		_, name := workloadName(i)
		labels := map[string]string{"app": name}
		_, serviceErr := m.Client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{
				Selector: labels,
				Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
			},
		}, create)
		_, err = m.Client.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.DeploymentSpec{
				Replicas: &replicas,
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: labels},
					Spec: corev1.PodSpec{Containers: []corev1.Container{{
						Name: "app", Image: "shop.example/app:1.0",
						Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
					}}},
				},
			},
		}, create)
		err = errors.Join(serviceErr, err)
	}
	return err
}
