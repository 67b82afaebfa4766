// Package podspec reads a pod the way a kubelet does when it starts a container.
package podspec

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	taggedVersion = regexp.MustCompile(`:v?(\d+\.\d+\.\d+)[^/:]*$`)
	reference     = regexp.MustCompile(`\$\$|\$\([^)]+\)`)
	mapField      = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)
)

// ImageVersion returns the x.y.z that an image's tag starts with, or "".
func ImageVersion(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if match := taggedVersion.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}

// Istiod returns the container that runs pilot-discovery, or nil.
func Istiod(pod *corev1.Pod) *corev1.Container {
	return find(pod, func(c *corev1.Container) bool {
		return c.Name == "discovery" && len(c.Args) > 0 && c.Args[0] == "discovery"
	})
}

// Proxy returns the container that runs Envoy, or nil. Its second argument is the proxy's type.
func Proxy(pod *corev1.Pod) *corev1.Container {
	return find(pod, func(c *corev1.Container) bool {
		return len(c.Args) > 1 && c.Args[0] == "proxy" &&
			slices.Contains([]string{"sidecar", "router", "waypoint"}, c.Args[1])
	})
}

func find(pod *corev1.Pod, matches func(*corev1.Container) bool) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if matches(&containers[i]) {
				return &containers[i]
			}
		}
	}
	return nil
}

// Mounted returns the source of the volume that a container mounts at path, which is empty if there is none.
func Mounted(pod *corev1.Pod, container *corev1.Container, path string) corev1.VolumeSource {
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if mount.MountPath == path && volume.Name == mount.Name {
				return volume.VolumeSource
			}
		}
	}
	return corev1.VolumeSource{}
}

// Env resolves a container's literal and downward-API variables. Other sources are left out.
func Env(pod *corev1.Pod, container *corev1.Container) map[string]string {
	env := make(map[string]string, len(container.Env))
	for _, variable := range container.Env {
		switch {
		case variable.ValueFrom == nil:
			env[variable.Name] = expand(variable.Value, env)
		case variable.ValueFrom.FieldRef != nil:
			env[variable.Name] = field(pod, variable.ValueFrom.FieldRef.FieldPath)
		}
	}
	return env
}

// Args returns a container's arguments with $(NAME) references resolved from env.
func Args(container *corev1.Container, env map[string]string) []string {
	args := make([]string, len(container.Args))
	for i, arg := range container.Args {
		args[i] = expand(arg, env)
	}
	return args
}

// Flag returns the last value that args give to --name, or fallback.
func Flag(args []string, name, fallback string) string {
	value := fallback
	for i, arg := range args {
		if inline, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = inline
		} else if arg == "--"+name && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := env[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

func field(pod *corev1.Pod, path string) string {
	if match := mapField.FindStringSubmatch(path); match != nil {
		if match[1] == "labels" {
			return pod.Labels[match[2]]
		}
		return pod.Annotations[match[2]]
	}
	switch path {
	case "metadata.name":
		return pod.Name
	case "metadata.namespace":
		return pod.Namespace
	case "metadata.uid":
		return string(pod.UID)
	case "spec.nodeName":
		return pod.Spec.NodeName
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName
	case "status.podIP", "status.podIPs":
		return pod.Status.PodIP
	case "status.hostIP", "status.hostIPs":
		return pod.Status.HostIP
	}
	return ""
}
