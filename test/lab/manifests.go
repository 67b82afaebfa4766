package lab

import "fmt"

func (l *Lab) network() string { return "net-" + l.Name }

func istiodService(revision string) string {
	if revision == "" || revision == "default" {
		return "istiod"
	}
	return "istiod-" + revision
}

func istiodHost(revision string) string {
	return istiodService(revision) + "." + istioNamespace + ".svc"
}

// primaryOverlay describes a cluster that runs istiod. An external one also serves remotes.
func primaryOverlay(l *Lab, external bool) string {
	overlay := fmt.Sprintf(`apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: minimal
  revision: %s
  values:
    global:
      meshID: %s
      network: %s
      multiCluster:
        clusterName: %s
`, PairRevision, meshID, l.network(), l.Name)
	if external {
		overlay += "      externalIstiod: true\n"
	}
	return overlay
}

func remoteOverlay(l *Lab, pilotAddress string) string {
	return fmt.Sprintf(`apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: remote
  revision: %[1]s
  values:
    istiodRemote:
      injectionPath: /inject/cluster/%[2]s/net/%[3]s
    global:
      remotePilotAddress: %[4]s
      meshID: %[5]s
      network: %[3]s
      multiCluster:
        clusterName: %[2]s
`, PairRevision, l.Name, l.network(), pilotAddress, meshID)
}

func gatewayOverlay(l *Lab) string {
	return fmt.Sprintf(`apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata:
  name: eastwest
spec:
  profile: empty
  revision: %[1]s
  values:
    global:
      network: %[2]s
    gateways:
      istio-ingressgateway:
        injectionTemplate: gateway
  components:
    ingressGateways:
    - name: %[3]s
      enabled: true
      label:
        app: %[3]s
        istio: eastwestgateway
        topology.istio.io/network: %[2]s
      k8s:
        env:
        - {name: ISTIO_META_REQUESTED_NETWORK_VIEW, value: %[2]s}
        service:
          ports:
          - {name: tls-istiod, port: 15012, targetPort: 15012}
          - {name: tls-webhook, port: 15017, targetPort: 15017}
          - {name: status-port, port: 15021, targetPort: 15021}
          - {name: tls, port: 15443, targetPort: 15443}
`, PairRevision, l.network(), EastWestGateway)
}

const crossNetworkGateway = `apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: cross-network-gateway, namespace: istio-system}
spec:
  selector: {istio: eastwestgateway}
  servers:
  - hosts: ["*.local"]
    port: {number: 15443, name: tls, protocol: TLS}
    tls: {mode: AUTO_PASSTHROUGH}
`

// IstiodRoute is the manifest that opens the east-west gateway to one revision's istiod, by SNI.
func IstiodRoute(revision string) string {
	return fmt.Sprintf(`apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: istiod-gateway, namespace: istio-system}
spec:
  selector: {istio: eastwestgateway}
  servers:
  - hosts: ["*"]
    port: {number: 15012, name: tls-istiod, protocol: TLS}
    tls: {mode: PASSTHROUGH}
  - hosts: ["*"]
    port: {number: 15017, name: tls-istiodwebhook, protocol: TLS}
    tls: {mode: PASSTHROUGH}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: istiod-vs-%[1]s, namespace: istio-system}
spec:
  gateways: [istiod-gateway]
  hosts: ["*"]
  tls:
  - match: [{port: 15012, sniHosts: [%[2]s, %[2]s.cluster.local]}]
    route: [{destination: {host: %[2]s.cluster.local, port: {number: 15012}}}]
  - match: [{port: 15017, sniHosts: [%[2]s, %[2]s.cluster.local]}]
    route: [{destination: {host: %[2]s.cluster.local, port: {number: 443}}}]
`, revision, istiodHost(revision))
}
