package proxydiff

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	podArea = "pod"
	// defaultDiscoveryAddress is the agent's own, which the injector leaves out.
	defaultDiscoveryAddress = "istiod.istio-system.svc:15012"
)

var (
	istiodAddress = regexp.MustCompile(`\bistiod-[a-z0-9-]+\.`)
	harmless      = regexp.MustCompile(`^(true|false|\d{1,3}(ms|s|m|h)?|)$`)
)

func asNode(value any) node {
	var n node
	_ = json.Unmarshal(encode(value), &n) // What is no object has no fields to compare.
	return n
}

func containersOf(pod *corev1.Pod) map[string]*corev1.Container {
	containers := map[string]*corev1.Container{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		containers[c.Name] = &c
	}
	return containers
}

// comparePods returns the deltas between one template as each revision injects it.
func comparePods(before, after *corev1.Pod, oldRevision, newRevision string) []delta {
	var deltas []delta
	s := site{clue: clue{area: podArea}, resource: podArea, where: "the pod", out: &deltas}
	a, b := containersOf(before), containersOf(after)
	native := func(pod *corev1.Pod) bool { return mesh.Container(pod.Spec.InitContainers, mesh.ProxyContainer) != nil }
	if was, is := native(before), native(after); was != is {
		what := "runs its proxy as a native sidecar"
		if was {
			what = "no longer " + what
		}
		s.at("initContainers["+mesh.ProxyContainer+"]").report(topicPod, api.RiskMedium, what, was, is)
	}
	for _, name := range keysOf(a, b) {
		c := s.at("containers[" + name + "]")
		switch x, y := a[name], b[name]; {
		case y == nil:
			c.report(topicPod, api.RiskMedium, "loses container "+name, name, nil)
		case x == nil:
			c.report(topicPod, api.RiskMedium, "gains container "+name, nil, name)
		default:
			if x.Image != y.Image {
				c.at("image").report(topicPod, api.RiskLow, "runs image "+y.Image+" in place of "+x.Image, x.Image,
					y.Image)
			}
			c.podPart("resources of "+name, api.RiskMedium,
				edits("resources", asNode(x.Resources), asNode(y.Resources)))
			c.podPart("security context of "+name, api.RiskMedium,
				edits("securityContext", asNode(x.SecurityContext), asNode(y.SecurityContext)))
			c.podPart("probes of "+name, api.RiskLow, edits("", probesOf(x), probesOf(y)))
			c.podPart("env of "+name, api.RiskLow, envEdits(envOf(x, oldRevision), envOf(y, newRevision)))
		}
	}
	return deltas
}

func (s site) podPart(part string, risk api.Risk, changes []edit) {
	if len(changes) == 0 {
		return
	}
	const named = 3
	var words []string
	var fields []api.FieldChange
	for i, e := range changes {
		fields = append(fields, api.FieldChange{
			Resource: s.resource, Path: joinPath(s.path, e.path), Before: brief(e.before), After: brief(e.after),
		})
		if i < named {
			words = append(words, strings.Replace(strings.Replace(e.words(), " env.", " ", 1), " resources.", " ", 1))
		} else if i == named {
			words = append(words, "and more")
		}
	}
	d := s.report(topicPod, risk, "changes the "+part+": "+strings.Join(words, ", "), nil, nil)
	d.fields, d.key = fields, string(encode(fields))
}

// probesOf leaves out headers and commands, which may hold credentials.
func probesOf(c *corev1.Container) node {
	probes := node{}
	for name, probe := range map[string]*corev1.Probe{
		"readinessProbe": c.ReadinessProbe, "livenessProbe": c.LivenessProbe, "startupProbe": c.StartupProbe,
	} {
		if probe != nil {
			n := asNode(probe)
			delete(child(n, "httpGet"), "httpHeaders")
			delete(child(n, "exec"), "command")
			probes[name] = n
		}
	}
	return probes
}

// envOf opens up the JSON in PROXY_CONFIG, and leaves out what only names the revision.
func envOf(c *corev1.Container, revision string) node {
	env := node{}
	for _, v := range c.Env {
		value := istiodAddress.ReplaceAllString(v.Value, "istiod.")
		var config node
		switch {
		case v.ValueFrom != nil:
			env[v.Name] = string(encode(v.ValueFrom))
		case v.Name == "PROXY_CONFIG" && json.Unmarshal([]byte(value), &config) == nil:
			env[v.Name] = without(config, "discoveryAddress")
			env["discoveryAddress"] = cmp.Or(text(config, "discoveryAddress"), defaultDiscoveryAddress)
		case !strings.HasSuffix(v.Name, "REVISION") && (revision == "" || value != revision):
			env[v.Name] = value
		}
	}
	return env
}

// oldAddresses finds the settings with which a pod of the new revision would still call the old istiod.
// A comparison cannot, as they are the same on both sides.
func oldAddresses(pod *corev1.Pod, old *mesh.Revision) (deltas []delta) {
	proxy := mesh.Proxy(&pod.Spec)
	if proxy == nil || old == nil {
		return nil
	}
	s := site{clue: clue{area: podArea}, resource: podArea, where: "the pod", out: &deltas}
	service := old.Ref()
	check := func(setting, address string, risk api.Risk) {
		host, _, _ := strings.Cut(address, ":")
		if strings.HasPrefix(host+".", service.Name+"."+service.Namespace+".") {
			s.at(setting).report(topicAddress, risk, "still names the old "+service.Name+" in "+setting, host, host)
		}
	}
	// The proxy would not move at all. The other settings work until the old revision is removed.
	discovery, _ := mesh.DiscoveryAddress(pod)
	check("discoveryAddress", cmp.Or(discovery.Value, defaultDiscoveryAddress), api.RiskHigh)
	for _, v := range proxy.Env {
		check(v.Name, v.Value, api.RiskMedium)
	}
	return deltas
}

// envEdits shows only switches and small numbers: any other value may be a credential.
func envEdits(before, after node) []edit {
	changes := edits("env", before, after)
	for i, e := range changes {
		hide := func(value any) any {
			if value == nil ||
				!redact.Suspect(e.path) && harmless.MatchString(strings.Trim(brief(value), `"`)) {
				return value
			}
			return "(not shown)"
		}
		changes[i].before, changes[i].after = hide(e.before), hide(e.after)
	}
	return changes
}
