package words

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

type counted struct {
	n    int
	noun string
}

func countsOf(list ...counted) string {
	var parts []string
	for _, c := range list {
		if c.n > 0 {
			parts = append(parts, Plural(c.n, c.noun))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func PrecheckRest(part *api.PrecheckPart) string {
	if part == nil {
		return ""
	}
	return fmt.Sprintf("That is namespace %s. The rest of the mesh has %s. The verdict and the exit code are for "+
		"the whole mesh; leave out -n to see it.", part.Namespace, countsOf(counted{part.OtherBlockers, "blocker"},
		counted{part.OtherWarnings, "warning"}, counted{part.OtherNotes, "note"},
		counted{part.OtherWaived, "waived finding"}))
}

func StatusRest(r *api.StatusReport) string {
	part := r.Part
	if part == nil {
		return ""
	}
	shown := "Only namespace " + part.Namespace + " is listed."
	if len(r.Namespaces) == 0 {
		shown = "Namespace " + part.Namespace + " is not in the mesh."
	}
	rest := countsOf(counted{part.OtherNamespaces, "namespace"}, counted{part.OtherGateways, "gateway"},
		counted{part.OtherWaveWorkloads, "moving workload"}, counted{part.OtherSourceChanges, "file change"})
	return fmt.Sprintf("%s Left out: %s. Proxies elsewhere: %d.", shown, rest, part.OtherProxies)
}
