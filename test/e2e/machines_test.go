package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const legacyGroup = `
{apiVersion: networking.istio.io/v1, kind: WorkloadGroup, metadata: {name: legacy, namespace: shop},
  spec: {template: {serviceAccount: default}}}`

// machineObjects are what stands for the two machines in a report.
var machineObjects = []string{
	"WorkloadEntry shop/legacy-192.0.2.1-net-east", "WorkloadGroup shop/legacy", "Proxy shop/unlisted",
}

// westEntry stands for a machine of the remote.
const westEntry = `
{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {name: western, namespace: shop},
  spec: {address: 192.0.2.3, serviceAccount: default}}`

// pairMachines are VMs that reach east's istiod through its gateway. Of east's, one registers itself and one has no
// entry. West has one.
type pairMachines struct {
	*pairMesh
	stops []func()
}

func startMachines(t *testing.T, m *pairMesh) *pairMachines {
	t.Helper()
	m.east.applyAll(t, legacyGroup)
	m.west.applyAll(t, westEntry)
	machines := &pairMachines{pairMesh: m}
	machines.start(t, oldRevision, m.east.Programs.VersionOld)
	return machines
}

func (m *pairMachines) start(t *testing.T, revision, version string) {
	t.Helper()
	for machine, c := range map[lab.Machine]*cluster{
		{Name: "registered", Address: "192.0.2.1", Group: "legacy"}: m.east,
		{Name: "unlisted", Address: "192.0.2.2"}:                    m.east,
		{Name: "western", Address: "192.0.2.3"}:                     m.west,
	} {
		machine.Namespace, machine.Gateway = "shop", m.addresses["east"]
		machine.Revision, machine.Version = revision, version
		m.stops = append(m.stops, c.StartMachine(t, machine))
	}
	m.awaitConnected(t, revision)
}

// move does what finalize asks for.
func (m *pairMachines) move(t *testing.T) {
	t.Helper()
	for _, stop := range m.stops {
		stop()
	}
	m.stops = nil
	m.start(t, m.newRevision, m.east.Programs.VersionNew)
}

func (m *pairMachines) awaitConnected(t *testing.T, revision string) {
	t.Helper()
	lab.Eventually(t, func() error {
		proxies := m.east.Debug(t, revision, "syncz")
		for _, name := range []string{"registered", "unlisted", "western"} {
			if !strings.Contains(proxies, name+".shop") {
				return fmt.Errorf("%s serves %s", revision, proxies)
			}
		}
		entries := m.east.Kubectl(t, "get", "workloadentries", "-n", "shop", "-o", "jsonpath={..annotations}")
		if !strings.Contains(entries, "istiod-"+revision) || strings.Contains(entries, "disconnectedAt") {
			return fmt.Errorf("the entries have the annotations %s", entries)
		}
		return nil
	})
}

func (m *pairMachines) areListed(t *testing.T) {
	status := decode[api.ClustersReport](m.run(t, "status", bothContexts, "-o", "json").succeeds())
	var listed []string
	for _, machine := range status.Clusters[0].Status.Machines {
		listed = append(listed, machine.String())
		equal(t, "revisions of "+machine.String(), machine.Revisions, []string{oldRevision})
	}
	equal(t, "east's machines", listed, machineObjects)
	equal(t, "west's machines", status.Clusters[1].Status.Machines, []api.MachineStatus{{
		Object:  api.Object{Kind: "WorkloadEntry", Namespace: "shop", Name: "western"},
		Address: "192.0.2.3", Revisions: []string{oldRevision}, Connected: true,
	}})
	m.run(t, "status", bothContexts).succeeds().says("unlisted")

	r := m.run(t, "precheck", bothContexts, "--to", m.east.Programs.VersionNew, "--skip-istioctl", "-o", "json")
	var warned []string
	for _, finding := range decode[api.ClustersReport](r.succeeds()).Clusters[0].Precheck.Findings {
		for _, object := range finding.Objects {
			if finding.Rule == "machine-not-moved" {
				warned = append(warned, object.String())
			}
		}
	}
	equal(t, "machines warned of", slices.Sorted(slices.Values(warned)), slices.Sorted(slices.Values(machineObjects)))
}

func (m *pairMachines) holdUpFinalize(t *testing.T) {
	// The gateway's restart has cut their connections.
	m.awaitConnected(t, oldRevision)
	m.writesNothing(t, func() {
		r := m.write(t, "finalize", "-o", "json").exits(api.ExitBlocked)
		var named []string
		for _, problem := range decode[api.ClustersReport](r).Clusters[0].Run.Problems {
			named = append(named, problem.Object.String())
			if !strings.Contains(problem.Fix, "workload entry configure --revision "+m.newRevision) {
				t.Errorf("%s has the fix %q", problem.Object, problem.Fix)
			}
		}
		equal(t, "what holds up finalize", named, machineObjects)
		r.says("western")
	})
}
