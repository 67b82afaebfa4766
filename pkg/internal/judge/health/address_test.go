package health

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAProxyThatIsNotConnectedIsSaidToPointElsewhere(t *testing.T) {
	const address = "istiod-old.istio-system.svc:15012"
	gate, evidence := healthyWave()
	clear(evidence.Connections)
	for _, pod := range evidence.Workloads[gate.Members[0].Object].Pods {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "proxy.istio.io/config", "discoveryAddress: "+address)
	}
	if worst, _ := Stops(Judge(gate, evidence), false); !strings.Contains(fmt.Sprint(worst.Problems), address) {
		t.Errorf("got %+v", worst)
	}
}
