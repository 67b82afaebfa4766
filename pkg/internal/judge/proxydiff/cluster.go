package proxydiff

import (
	"bytes"
	"cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func socketSecurity(socket any) string {
	switch config := encode(socket); {
	case bytes.Contains(config, []byte(`"tls_certificate`)):
		return mutual
	case bytes.Contains(config, []byte("UpstreamTlsContext")):
		return oneWay
	default:
		return plaintext
	}
}

func clusterSecurity(cluster node) string {
	if socketSecurity(cluster["transport_socket_matches"]) == mutual {
		return autoMutual
	}
	return socketSecurity([]any{cluster["transport_socket"], cluster["transport_socket_matches"]})
}

func (s site) cluster(before, after node) {
	if from, to := shapedBy(before), shapedBy(after); from != to {
		s.object = cmp.Or(from, to)
		s.shaped(from, to)
	}
	handled := []string{"filters"}
	if from, to := clusterSecurity(before), clusterSecurity(after); from != to {
		handled = append(handled, "transport_socket", "transport_socket_matches")
		s.at("transport_socket").report(topicTLS, api.RiskHigh, "goes from "+from+" to "+to, from, to)
	}
	s.at("filters").filters("upstream filter", nodes(before["filters"]), nodes(after["filters"]))
	s.plain(without(before, handled...), without(after, handled...))
}
