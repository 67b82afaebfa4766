package proxydiff

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// areaConfig is that of a change to what may be stored, and not to what a proxy gets.
const areaConfig envoy.Type = "config"

// RefusedObject records an object that the old side accepts and the new one does not.
func (c *Comparison) RefusedObject(object api.Object, grounds string) {
	c.refused(&row{
		id: digest("refused", object.String()), cause: cause{object: object, why: grounds},
		lead: example{delta: &delta{
			clue: clue{area: areaConfig}, where: "the new istiod", what: "refuses " + object.String(),
		}},
	})
}

// RefusedPod records workloads of one shape, to whose pods only the old side gives a proxy.
func (c *Comparison) RefusedPod(workloads []api.Object, grounds string) {
	for _, workload := range workloads {
		c.refused(&row{
			id:    digest("refused", workload.String()),
			cause: cause{object: workload, why: grounds},
			lead: example{
				delta: &delta{clue: clue{area: podArea}, where: "the pod", what: "is no longer injected"},
			},
			workloads: []api.Object{workload},
		})
	}
}

func (c *Comparison) refused(r *row) {
	r.lead.topic, r.lead.risk, r.count = topicRejected, api.RiskHigh, 1
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compared += len(r.workloads)
	c.rows[r.id] = r
}
